# What the loggers share: metric names, the run's settings, protobuf, and log files that resume.
add_library(trainhost_tracking STATIC log_file.cpp names.cpp settings.cpp)
use_base(trainhost_tracking)
