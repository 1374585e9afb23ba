add_library(trainhost_line_sources STATIC line_sources.cpp)
use_base(trainhost_line_sources)
target_link_libraries(trainhost_line_sources PUBLIC trainhost_streams)
add_bundled_plugin(text
  SOURCES text.cpp
  LIBRARIES trainhost_line_sources trainhost_tasks
  PROVIDES data:*.txt data:*.jsonl data:*.ndjson data:*.json
    data:*.txt.gz data:*.jsonl.gz data:*.ndjson.gz data:*.json.gz
    data:*.txt.zst data:*.jsonl.zst data:*.ndjson.zst data:*.json.zst
    data:*.txt.bz2 data:*.jsonl.bz2 data:*.ndjson.bz2 data:*.json.bz2)
