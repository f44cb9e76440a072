rocesniff_library(store PACKET_PATH PUBLIC rocesniff::analysis rocesniff::capture PRIVATE rocesniff::json PkgConfig::PCAP Threads::Threads)
