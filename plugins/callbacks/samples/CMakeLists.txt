add_bundled_plugin(samples SOURCES samples.cpp SDK_ONLY)
