add_bundled_plugin(tokens SOURCES token_file.cpp tokens.cpp LIBRARIES trainhost_tasks PROVIDES data:*.bin)
