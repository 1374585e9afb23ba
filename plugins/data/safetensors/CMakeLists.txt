add_bundled_plugin(safetensors SOURCES columns.cpp safetensors.cpp LIBRARIES trainhost_tables
  PROVIDES data:*.safetensors)
