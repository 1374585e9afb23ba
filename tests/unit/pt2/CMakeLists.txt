add_unit_test(pt2 SOURCES expression_test.cpp LIBRARIES pt2_program)
