add_subdirectories(*)
