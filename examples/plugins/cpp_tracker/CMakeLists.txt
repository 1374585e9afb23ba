cmake_minimum_required(VERSION 3.18)
project(http_logger LANGUAGES CXX)

if(NOT TARGET trainhost::sdk)
  find_package(trainhost 1.1 REQUIRED)
endif()
trainhost_add_plugin(http_logger http_logger.cpp)
