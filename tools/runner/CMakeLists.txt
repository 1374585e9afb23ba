add_executable(trainhost-runner runner.cpp)
target_link_libraries(trainhost-runner PRIVATE trainhost_child_objects trainhost_core)
# With isolate "all" it is also asked about a model plugin, which must find LibTorch as in the host.
target_link_options(trainhost-runner PRIVATE LINKER:--disable-new-dtags)
set_target_properties(trainhost-runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec
  BUILD_RPATH ${TORCH_INSTALL_PREFIX}/lib INSTALL_RPATH ${TORCH_INSTALL_PREFIX}/lib)
install(TARGETS trainhost-runner RUNTIME DESTINATION libexec)
