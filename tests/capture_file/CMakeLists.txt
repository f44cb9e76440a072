rocesniff_test(capture_file rocesniff::capture ZLIB::ZLIB PkgConfig::ZSTD)
