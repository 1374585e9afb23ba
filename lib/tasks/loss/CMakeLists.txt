# The choice of the loss and the task, for models that return logits.
add_library(trainhost_loss STATIC objective.cpp splits.cpp)
use_base(trainhost_loss TORCH)
