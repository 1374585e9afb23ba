add_bundled_plugin(pretrained TORCH SOURCES config_fitting.cpp folder.cpp pretrained.cpp
  LIBRARIES trainhost_tensors PROVIDES interface:pretrained)
