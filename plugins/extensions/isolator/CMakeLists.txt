add_bundled_plugin(isolator SOURCES isolator.cpp loans.cpp process.cpp proxy.cpp services.cpp
  LIBRARIES trainhost_channel PROVIDES interface:isolator)
add_dependencies(isolator_plugin trainhost-runner trainhost_child)
