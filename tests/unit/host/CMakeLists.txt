add_unit_test(host SOURCES host_test.cpp rotation_test.cpp schedule_test.cpp settings_test.cpp
  LIBRARIES trainhost_core)
target_compile_definitions(host_test_objects PRIVATE PLUGIN_KEYS="${TRAINHOST_PLUGIN_DIR}/keys")
