add_bundled_plugin(tensorboard
  SOURCES event_file.cpp tensorboard.cpp
  LIBRARIES trainhost_tracking Crc32c::crc32c
  PROVIDES report_to:tensorboard)
