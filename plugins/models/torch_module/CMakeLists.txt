add_bundled_plugin(torch_module TORCH SOURCES torch_module.cpp LIBRARIES trainhost_own_model
  PROVIDES extension:trainhost.module/1)
