add_library(trainhost_pretrained STATIC chat_templates.cpp folder.cpp)
use_base(trainhost_pretrained)
