# An ordinary verbs program, which therefore runs under simnic.
rocesniff_sources(sources)
add_executable(simnic_test ${sources})
set_target_properties(simnic_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(simnic_test PRIVATE -O0)
target_link_libraries(simnic_test PRIVATE GTest::gtest_main simnic_setup nlohmann_json::nlohmann_json PkgConfig::IBVERBS PkgConfig::MLX5)
add_dependencies(simnic_test simnic)
add_test(NAME simnic COMMAND simnic --memlock 64M
  --dev unpaced,load,payload=1000 --dev paced,load,rate=100k --dev busy,load,rate=1M --dev idle,idle --dev cx7,profile=cx7,load
  --dev mlx4,profile=cx3pro --dev nosteering,profile=cx3pro-nosteering --dev vf,profile=vf --dev ib,profile=cx5-ib
  --dev rxe,profile=rxe --dev realtime,profile=cx7-realtime
  -- $<TARGET_FILE:simnic_test> --gtest_brief=1 --gtest_death_test_style=threadsafe)
