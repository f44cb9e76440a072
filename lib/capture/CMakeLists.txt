rocesniff_library(capture PACKET_PATH
  PUBLIC rocesniff::wire nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::PCAP PkgConfig::IBVERBS PkgConfig::MLX5 PkgConfig::ZSTD ZLIB::ZLIB Threads::Threads)
