add_bundled_plugin(trace SOURCES trace.cpp)
