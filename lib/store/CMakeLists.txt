rocesniff_library(store PACKET_PATH PUBLIC rocesniff::analysis rocesniff::report PRIVATE PkgConfig::PCAP Threads::Threads)
