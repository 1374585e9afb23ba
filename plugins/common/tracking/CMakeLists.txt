# What the loggers share: metric names, the run's settings, and protobuf's wire format.
add_library(trainhost_tracking STATIC names.cpp settings.cpp)
use_support(trainhost_tracking)
