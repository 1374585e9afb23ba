add_bundled_plugin(comet SOURCES comet.cpp LIBRARIES trainhost_sending
  PROVIDES report_to:comet report_to:comet_ml)
