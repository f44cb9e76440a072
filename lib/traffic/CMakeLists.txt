rocesniff_library(traffic PACKET_PATH PUBLIC rocesniff::wire)
