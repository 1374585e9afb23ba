add_bundled_plugin(text
  SOURCES text.cpp
  LIBRARIES trainhost_rows
  PROVIDES data:*.txt data:*.jsonl data:*.ndjson data:*.json data:*.txt.gz data:*.jsonl.gz data:*.json.gz)
