rocesniff_test(store rocesniff::store rocesniff::traffic PkgConfig::PCAP)
