add_bundled_plugin(gpt2 TORCH SOURCES gpt2.cpp LIBRARIES trainhost_nn PROVIDES model:gpt2)
