add_library(trainhost_control STATIC folder.cpp)
use_base(trainhost_control)
