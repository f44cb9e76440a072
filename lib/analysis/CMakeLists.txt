rocesniff_library(analysis PACKET_PATH PUBLIC rocesniff::base rocesniff::wire PRIVATE absl::flat_hash_map absl::inlined_vector absl::node_hash_map)
