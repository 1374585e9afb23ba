add_bundled_plugin(unfreeze SOURCES unfreeze.cpp SDK_ONLY)
