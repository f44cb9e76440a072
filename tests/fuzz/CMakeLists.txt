# Built only by tests/fuzz/run, since libFuzzer needs clang.
if(NOT ROCESNIFF_SANITIZE MATCHES "fuzzer")
  return()
endif()

file(GLOB fuzz_sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source ${fuzz_sources})
  get_filename_component(target ${source} NAME_WE)
  add_executable(${target} ${source})
  target_compile_options(${target} PRIVATE -O1)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tools/rocesniff)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  # It links the libraries whose headers it includes.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} libraries REGEX "^#include \"rocesniff/")
  list(TRANSFORM libraries REPLACE "^#include \"rocesniff/([a-z]+)/.*" "rocesniff::\\1")
  target_link_libraries(${target} PRIVATE ${libraries} nlohmann_json::nlohmann_json)
endforeach()

# The tracker's input is steps, so the values that it compares are nowhere in it, and tracing them only takes time.
foreach(target tracker_fuzz rocesniff_analysis analysis_duplicates analysis_transport analysis_rules)
  target_compile_options(${target} PRIVATE -fno-sanitize-coverage=trace-cmp)
endforeach()
