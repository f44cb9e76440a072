rocesniff_library(pipeline PACKET_PATH PUBLIC rocesniff::analysis rocesniff::capture rocesniff::host rocesniff::store
  PRIVATE rocesniff::report nlohmann_json::nlohmann_json)
