add_unit_test(cpp_layer SOURCES cpp_layer_test.cpp)
