rocesniff_sources(sources)
add_executable(rocesniffd ${sources})
target_link_libraries(rocesniffd PRIVATE rocesniff::cli rocesniff::pipeline rocesniff::report rocesniff::serve
  nlohmann_json::nlohmann_json PkgConfig::SYSTEMD)
install(TARGETS rocesniffd)
