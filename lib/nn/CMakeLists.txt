# Layers, and the transformers that are made of them.
add_library(trainhost_nn STATIC adapter.cpp causal_lm.cpp config.cpp recompute.cpp rope.cpp)
target_link_libraries(trainhost_nn PUBLIC trainhost_kernels trainhost_loss)
use_base(trainhost_nn TORCH)

add_subdirectory(feedforward)
