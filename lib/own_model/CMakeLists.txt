# What the plugins for a user's own model share: pt2, torchscript and torch_module.
add_library(trainhost_own_model STATIC columns.cpp model_file.cpp wrapped_model.cpp)
target_link_libraries(trainhost_own_model PUBLIC trainhost_loss)
use_base(trainhost_own_model TORCH)
