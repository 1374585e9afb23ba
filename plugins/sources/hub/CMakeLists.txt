add_bundled_plugin(hub
  SOURCES hub.cpp remote.cpp repository_cache.cpp
  LIBRARIES trainhost_cache trainhost_sending
  PROVIDES fetch:hub)
