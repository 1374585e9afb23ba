add_bundled_plugin(sending SOURCES sending.cpp LIBRARIES trainhost_sending ${CMAKE_DL_LIBS}
  PROVIDES extension:trainhost.http/1 extension:trainhost.tracker/1)
