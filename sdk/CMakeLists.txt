add_library(trainhost_sdk INTERFACE)
add_library(trainhost::sdk ALIAS trainhost_sdk)
target_include_directories(trainhost_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
include(cmake/TrainhostAddPlugin.cmake)
