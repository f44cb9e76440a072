rocesniff_library(json PUBLIC rocesniff::analysis nlohmann_json::nlohmann_json)
