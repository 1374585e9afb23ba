add_bundled_plugin(watch SOURCES distribution.cpp watch.cpp LIBRARIES trainhost_tracking)
