rocesniff_library(analysis PACKET_PATH PUBLIC rocesniff::base rocesniff::wire PRIVATE absl::flat_hash_map absl::inlined_vector absl::node_hash_map)
# In every build: these files share their headers, and the packet path gains from seeing all of its callees.
set_target_properties(rocesniff_analysis PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 64)
