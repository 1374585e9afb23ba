add_bundled_plugin(pt2 TORCH
  SOURCES archive.cpp operators.cpp pt2.cpp
  LIBRARIES pt2_program trainhost_own_model
  PROVIDES model_file:*.pt2 model:pt2)

# The part that needs no LibTorch.
add_library(pt2_program STATIC evaluation.cpp expression.cpp program.cpp sizes.cpp)
use_base(pt2_program)
