add_library(trainhost_scoring STATIC scorers.cpp)
use_base(trainhost_scoring TORCH)
