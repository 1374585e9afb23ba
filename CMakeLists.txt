cmake_minimum_required(VERSION 3.25)
project(trainhost VERSION 1.0.0 LANGUAGES C)

# Fetched into another project, trainhost is only its SDK.
if(PROJECT_IS_TOP_LEVEL)
  option(TRAINHOST_SDK_ONLY "Install only the plugin SDK, which needs no library and no C++" OFF)
else()
  option(TRAINHOST_SDK_ONLY "Install only the plugin SDK, which needs no library and no C++" ON)
endif()
option(TRAINHOST_BUILD_TESTS "Build the tests, their fixtures and the benchmarks" OFF)

add_subdirectory(sdk)
if(TRAINHOST_SDK_ONLY)
  return()
endif()

enable_language(CXX)
include(cmake/Settings.cmake)
include(cmake/BundledPlugins.cmake)

add_subdirectory(support)
add_subdirectory(host)
add_subdirectory(plugins)
add_subdirectory(examples)
add_subdirectory(packaging)
if(TRAINHOST_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
