add_bundled_plugin(idx SOURCES idx.cpp parser.cpp LIBRARIES trainhost_streams trainhost_tasks
  PROVIDES data:*idx?-ubyte data:*idx?-ubyte.gz data:*.idx data:*.idx.gz)
