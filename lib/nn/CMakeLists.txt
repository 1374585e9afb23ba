# What the gpt2 and llama plugins share.
add_library(trainhost_decoder STATIC
  causal_lm.cpp config.cpp decoder.cpp recompute.cpp rope.cpp tokens.cpp weights.cpp
  tuned_layers.cpp tuned_pass.cpp)
target_link_libraries(trainhost_decoder PUBLIC trainhost_kernels)
use_base(trainhost_decoder TORCH)
