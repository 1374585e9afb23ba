add_bundled_plugin(ema SOURCES ema.cpp SDK_ONLY)
