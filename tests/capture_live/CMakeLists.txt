rocesniff_test(capture_live rocesniff::capture PkgConfig::IBVERBS)
