// GPT-2: learned positions, LayerNorm, and one layer for queries, keys and values.
#include <fmt/format.h>

#include <cmath>

#include "lib/nn/causal_lm.hpp"

namespace trainhost {
namespace {

Architecture describe_gpt2(const ModelConfig& config, const std::string& type) {
  // transformers also takes the names that other models use, and prefers them.
  const auto key = [&](const char* own, const char* common) {
    return config.has(common) ? common : own;
  };
  const int64_t width = config.size(key("n_embd", "hidden_size"), 768);
  const int64_t heads = config.size(key("n_head", "num_attention_heads"), 12);
  const int64_t positions = config.size(key("n_positions", "max_position_embeddings"), 1024);
  const int64_t layers =
      config.integer(key("n_layer", "num_hidden_layers"), 12, 1, ModelConfig::max_layers);
  const int64_t inner = config.size("n_inner", 4 * width);
  const double epsilon = config.positive("layer_norm_epsilon", 1e-5);
  if (width % heads != 0) {
    config.refuse(key("n_embd", "hidden_size"),
                  fmt::format("the width must be a multiple of the {} heads", heads));
  }
  const double scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(width / heads) : 1;
  const bool scales_by_layer = config.flag("scale_attn_by_inverse_layer_idx", false);
  // The layers that write to the residual stream start smaller, the more there are.
  const double residual_gain = 1 / std::sqrt(2 * layers);

  Weights weights(config.non_negative("initializer_range", 0.02));
  Decoder decoder{.token_embedding =
                      weights.embedding("transformer.wte", config.size("vocab_size", 50257), width),
                  .position_embedding = weights.embedding("transformer.wpe", positions, width),
                  .heads = heads,
                  .key_value_heads = heads,
                  .head_size = width / heads,
                  .activation = read_activation(config, "activation_function", "gelu_new"),
                  .dropout = {.embedding = config.probability("embd_pdrop", 0.1),
                              .attention = config.probability("attn_pdrop", 0.1),
                              .residual = config.probability("resid_pdrop", 0.1)}};
  for (int64_t layer = 0; layer < layers; ++layer) {
    const std::string name = fmt::format("transformer.h.{}.", layer);
    decoder.blocks.push_back(
        {.attention_norm = weights.layer_norm(name + "ln_1", width, epsilon),
         .attention_in = {weights.conv1d(name + "attn.c_attn", width, 3 * width)},
         .attention_out = weights.conv1d(name + "attn.c_proj", width, width, residual_gain),
         .mlp_norm = weights.layer_norm(name + "ln_2", width, epsilon),
         .mlp_in = {weights.conv1d(name + "mlp.c_fc", width, inner)},
         .mlp_out = weights.conv1d(name + "mlp.c_proj", inner, width, residual_gain),
         .attention_scale = scales_by_layer ? scale / static_cast<double>(layer + 1) : scale});
  }
  decoder.final_norm = weights.layer_norm("transformer.ln_f", width, epsilon);
  decoder.head = weights.head(decoder.token_embedding, config.flag("tie_word_embeddings", true));

  return {.model_type = type,
          .class_name = "GPT2LMHeadModel",
          .prefix = "transformer.",
          .stored_constants = {".attn.bias", ".attn.masked_bias"},
          .decoder = std::move(decoder),
          .weights = std::move(weights)};
}

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::CausalLmPlugin<trainhost::describe_gpt2>,
                 {.id = "gpt2",
                  .version = TRAINHOST_VERSION,
                  .description = "GPT-2 language models",
                  .provides = "model:gpt2"})
