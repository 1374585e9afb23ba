add_bundled_plugin(scoring TORCH SOURCES scoring.cpp LIBRARIES trainhost_scoring PROVIDES interface:scorer)
