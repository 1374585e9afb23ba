# find_package(trainhost) gives the target trainhost::sdk, trainhost_add_plugin and
# trainhost_add_test. Paths are relative to this file, so the installed tree can be moved.
if(CMAKE_VERSION VERSION_LESS 3.18)
  set(trainhost_FOUND FALSE)
  set(trainhost_NOT_FOUND_MESSAGE "The trainhost SDK needs CMake 3.18 or later")
  return()
endif()

if(NOT TARGET trainhost::sdk)
  get_filename_component(trainhost_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
  add_library(trainhost::sdk INTERFACE IMPORTED)
  target_include_directories(trainhost::sdk INTERFACE "${trainhost_INCLUDE_DIR}")
endif()
include("${CMAKE_CURRENT_LIST_DIR}/TrainhostAddPlugin.cmake")
