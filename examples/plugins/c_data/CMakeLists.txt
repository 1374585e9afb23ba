cmake_minimum_required(VERSION 3.18)
project(cifar10 LANGUAGES C)

if(NOT TARGET trainhost::sdk)
  find_package(trainhost 1.0 REQUIRED)
endif()
trainhost_add_plugin(cifar10 cifar10.c)
