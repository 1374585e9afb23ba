add_unit_test(test_host SOURCES test_host_test.cpp extensions_test.cpp)
