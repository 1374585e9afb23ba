cmake_minimum_required(VERSION 3.18)
project(two_layers LANGUAGES C CXX)

if(NOT TARGET trainhost::sdk)
  find_package(trainhost 1.0 REQUIRED)
endif()
trainhost_add_plugin(two_layers TORCH two_layers.cpp)
