add_unit_test(host SOURCES host_test.cpp LIBRARIES trainhost_plugins)
