add_bundled_plugin(control SOURCES control.cpp LIBRARIES trainhost_control)
