rocesniff_library(host PUBLIC rocesniff::wire PRIVATE PkgConfig::MNL PkgConfig::TRACEFS Threads::Threads)
