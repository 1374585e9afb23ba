add_bundled_plugin(progress
  SOURCES bar.cpp display.cpp format.cpp progress.cpp record.cpp
  LIBRARIES trainhost_tracking)
