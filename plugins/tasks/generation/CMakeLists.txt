add_bundled_plugin(generation TORCH SOURCES generation.cpp options.cpp LIBRARIES trainhost_chat
  PROVIDES interface:generator)
