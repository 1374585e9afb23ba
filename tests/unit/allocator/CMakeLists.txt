add_unit_test(allocator TORCH SOURCES allocator_test.cpp ${PROJECT_SOURCE_DIR}/host/model/allocator.cpp)
