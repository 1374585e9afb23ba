add_bundled_plugin(mlflow SOURCES limits.cpp mlflow.cpp sender.cpp LIBRARIES trainhost_sending
  PROVIDES report_to:mlflow)
