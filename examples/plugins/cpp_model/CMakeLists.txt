cmake_minimum_required(VERSION 3.18)
project(two_layers LANGUAGES C CXX)

if(NOT TARGET trainhost::sdk)
  find_package(trainhost 1.0 REQUIRED)
endif()
# It must be the LibTorch that trainhost itself was built with.
if(NOT TARGET torch)
  find_package(Torch REQUIRED)
endif()
trainhost_add_plugin(two_layers two_layers.cpp)
target_link_libraries(two_layers PRIVATE torch)
