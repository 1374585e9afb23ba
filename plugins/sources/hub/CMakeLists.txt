add_bundled_plugin(hub SOURCES datasets.cpp hub.cpp splits.cpp LIBRARIES trainhost_hub trainhost_pretrained trainhost_yaml
  PROVIDES fetch:hub interface:datasets)
