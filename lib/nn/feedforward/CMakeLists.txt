# What the mlp and cnn plugins share.
add_library(trainhost_feedforward STATIC network.cpp scaling.cpp settings.cpp)
target_link_libraries(trainhost_feedforward PUBLIC trainhost_loss)
use_base(trainhost_feedforward TORCH)
target_compile_options(trainhost_feedforward PRIVATE -fopenmp-simd)
