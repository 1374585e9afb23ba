add_library(trainhost_cache STATIC cache.cpp)
use_support(trainhost_cache)
