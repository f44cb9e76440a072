rocesniff_test(storage rocesniff::storage rocesniff::capture nlohmann_json::nlohmann_json)
