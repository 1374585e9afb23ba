add_library(trainhost_pretrained STATIC folder.cpp)
use_base(trainhost_pretrained)
