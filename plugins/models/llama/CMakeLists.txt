add_bundled_plugin(llama TORCH SOURCES llama.cpp LIBRARIES trainhost_nn
  PROVIDES model:llama model:mistral model:qwen2 model:qwen3 model:gemma3_text)
