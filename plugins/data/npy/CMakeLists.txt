add_bundled_plugin(npy SOURCES npy.cpp parser.cpp LIBRARIES trainhost_tasks PROVIDES data:*.npy)
