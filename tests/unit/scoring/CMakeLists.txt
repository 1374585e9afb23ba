add_unit_test(scoring TORCH SOURCES scorers_test.cpp LIBRARIES trainhost_scoring)
