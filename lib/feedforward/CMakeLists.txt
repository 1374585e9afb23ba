# What the mlp and cnn plugins share.
add_library(trainhost_feedforward STATIC dense.cpp network.cpp scaling.cpp settings.cpp)
use_base(trainhost_feedforward TORCH)
target_compile_options(trainhost_feedforward PRIVATE -fopenmp-simd)
