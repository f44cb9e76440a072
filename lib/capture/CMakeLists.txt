rocesniff_library(capture PACKET_PATH
  PUBLIC rocesniff::wire
  PRIVATE PkgConfig::PCAP PkgConfig::IBVERBS PkgConfig::MLX5 PkgConfig::ZSTD ZLIB::ZLIB Threads::Threads)
