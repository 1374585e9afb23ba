add_bundled_plugin(wandb SOURCES history.cpp wandb.cpp LIBRARIES trainhost_sending ZLIB::ZLIB
  PROVIDES report_to:wandb)
