add_bundled_plugin(cnn TORCH SOURCES cnn.cpp LIBRARIES trainhost_feedforward PROVIDES model:cnn)
