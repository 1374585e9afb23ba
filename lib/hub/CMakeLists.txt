# What downloading from the Hugging Face Hub and pushing to it share.
add_library(trainhost_hub STATIC account.cpp)
use_base(trainhost_hub)
target_link_libraries(trainhost_hub PUBLIC trainhost_cache trainhost_sending)
