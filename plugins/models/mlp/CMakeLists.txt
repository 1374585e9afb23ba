add_bundled_plugin(mlp TORCH SOURCES mlp.cpp
  LIBRARIES trainhost_feedforward trainhost_tuned_pass PROVIDES model:mlp)
