add_bundled_plugin(comet SOURCES comet.cpp sender.cpp LIBRARIES trainhost_sending
  PROVIDES report_to:comet report_to:comet_ml)
