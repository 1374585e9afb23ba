cmake_minimum_required(VERSION 3.18)
project(my_plugin LANGUAGES C)

# The hint is the trainhost that wrote this file. Elsewhere, have trainhost on PATH or pass
# -DCMAKE_PREFIX_PATH=<where it is installed>.
find_package(trainhost 1.1 REQUIRED HINTS "@PREFIX@")

trainhost_add_plugin(plugin plugin.c)
set_target_properties(plugin PROPERTIES OUTPUT_NAME my_plugin)
target_link_libraries(plugin PRIVATE m)

enable_testing()
trainhost_add_test(plugin_test plugin test.c)
