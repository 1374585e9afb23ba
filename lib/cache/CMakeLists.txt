add_library(trainhost_cache STATIC cache.cpp)
use_base(trainhost_cache)
