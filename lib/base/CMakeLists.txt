rocesniff_library(base PUBLIC fmt::fmt Boost::headers PRIVATE spdlog::spdlog $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS ROCESNIFF_VERSION="${PROJECT_VERSION}")
