add_bundled_plugin(generation TORCH SOURCES generation.cpp options.cpp LIBRARIES trainhost_tokenizer
  PROVIDES interface:generator)
