add_bundled_plugin(progress SOURCES format.cpp progress.cpp LIBRARIES trainhost_tracking)
