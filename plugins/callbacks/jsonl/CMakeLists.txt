add_bundled_plugin(jsonl SOURCES jsonl.cpp LIBRARIES trainhost_tracking
  PROVIDES report_to:jsonl)
