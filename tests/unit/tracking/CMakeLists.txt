set(callbacks ${PROJECT_SOURCE_DIR}/plugins/callbacks)
add_unit_test(tracking
  SOURCES formats_test.cpp http_test.cpp queue_test.cpp ${callbacks}/wandb/history.cpp
  LIBRARIES trainhost_sending)
