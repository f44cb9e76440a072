rocesniff_library(wire PACKET_PATH PUBLIC rocesniff::base PRIVATE PkgConfig::ISAL)
