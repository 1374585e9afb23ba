# All that a tuned pass needs besides its headers. The mlp plugin links no more, so the demo builds sooner.
add_library(trainhost_tuned_pass STATIC buffer.cpp)
target_link_libraries(trainhost_tuned_pass PUBLIC trainhost_kernels PRIVATE torch)

# Layers, and the transformers that are made of them.
add_library(trainhost_nn STATIC
  adapter.cpp causal_lm.cpp config.cpp encoder.cpp outputs.cpp recompute.cpp rope.cpp transformer_model.cpp)
target_link_libraries(trainhost_nn PUBLIC trainhost_tuned_pass trainhost_loss PRIVATE trainhost_pretrained)
use_base(trainhost_nn TORCH)

add_subdirectory(feedforward)
