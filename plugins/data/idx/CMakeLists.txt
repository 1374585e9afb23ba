add_bundled_plugin(idx SOURCES idx.cpp parser.cpp LIBRARIES trainhost_tables
  PROVIDES data:*idx?-ubyte data:*idx?-ubyte.gz data:*.idx data:*.idx.gz)
