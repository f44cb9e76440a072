rocesniff_library(storage PACKET_PATH PUBLIC rocesniff::base rocesniff::wire PRIVATE absl::flat_hash_map)
