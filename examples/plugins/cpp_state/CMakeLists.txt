cmake_minimum_required(VERSION 3.18)
project(median_loss LANGUAGES CXX)

find_package(trainhost 1.0 REQUIRED)
trainhost_add_plugin(median_loss median_loss.cpp)

enable_testing()
trainhost_add_test(median_loss_test median_loss test.cpp)
