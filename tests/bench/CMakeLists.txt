add_fixture_plugin(stopwatch stopwatch.cpp)
add_fixture_plugin(bracket bracket.c)
add_fixture_plugin(idle bracket.c)
target_compile_definitions(idle_fixture PRIVATE IDLE)

add_executable(dispatch_bench dispatch.cpp)
target_link_libraries(dispatch_bench PRIVATE trainhost_core trainhost_base)
set_target_properties(dispatch_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
