add_bundled_plugin(time_limit SOURCES time_limit.cpp SDK_ONLY)
