add_bundled_plugin(comet SOURCES comet.cpp sender.cpp LIBRARIES trainhost_delivery)
