add_bundled_plugin(pretrained TORCH SOURCES config_fitting.cpp pretrained.cpp
  LIBRARIES trainhost_pretrained trainhost_tensors PROVIDES interface:pretrained)
