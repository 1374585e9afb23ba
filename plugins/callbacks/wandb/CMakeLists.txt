add_bundled_plugin(wandb
  SOURCES artifact.cpp history.cpp offline.cpp online.cpp wandb.cpp
  LIBRARIES trainhost_sending ZLIB::ZLIB
  PROVIDES report_to:wandb)
