add_bundled_plugin(watch SOURCES watch.cpp LIBRARIES trainhost_tracking)
