rocesniff_library(cli PUBLIC rocesniff::base PRIVATE CLI11::CLI11)
