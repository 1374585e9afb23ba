add_bundled_plugin(spike_guard SOURCES spike_guard.cpp SDK_ONLY)
