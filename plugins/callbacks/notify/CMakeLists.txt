add_bundled_plugin(notify SOURCES notify.cpp LIBRARIES Threads::Threads SDK_ONLY)
