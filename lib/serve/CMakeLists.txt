rocesniff_library(serve PUBLIC rocesniff::base rocesniff::cli nlohmann_json::nlohmann_json)
