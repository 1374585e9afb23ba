add_bundled_plugin(safetensors SOURCES parser.cpp safetensors.cpp LIBRARIES trainhost_tasks
  PROVIDES data:*.safetensors)
