find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# rocesniff_test(NAME libs...) makes the program NAME_test from the current folder.
function(rocesniff_test name)
  rocesniff_sources(sources)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O0)
  target_compile_definitions(${name}_test PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main GTest::gmock rapidcheck rapidcheck_gtest ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
if(ROCESNIFF_SANITIZE STREQUAL "thread")
  # These libraries start no thread.
  list(FILTER lists EXCLUDE REGEX "/(analysis|traffic|wire)/CMakeLists.txt$")
endif()
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
