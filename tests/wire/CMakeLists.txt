rocesniff_test(wire rocesniff::wire ZLIB::ZLIB nlohmann_json::nlohmann_json)
