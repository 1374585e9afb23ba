add_bundled_plugin(hub SOURCES hub.cpp LIBRARIES trainhost_pretrained trainhost_cache trainhost_sending PROVIDES fetch:hub)
