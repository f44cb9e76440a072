# Only tools/bench/run asks for these, but the tests' build keeps them compiling.
if(NOT ROCESNIFF_TESTS OR ROCESNIFF_SANITIZE)
  set(on_request EXCLUDE_FROM_ALL)
endif()

add_executable(bench-loop ${on_request} loop.cpp)
target_link_libraries(bench-loop PRIVATE rocesniff::cli PkgConfig::IBVERBS PkgConfig::ISAL)
rocesniff_optimise(bench-loop)

add_executable(bench-stages ${on_request} stages.cpp)
target_link_libraries(bench-stages PRIVATE rocesniff::cli rocesniff::capture rocesniff::store)
rocesniff_optimise(bench-stages)
