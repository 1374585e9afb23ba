// GPT-2: learned positions, LayerNorm, and one layer for queries, keys and values.
#include <fmt/format.h>

#include <cmath>

#include "lib/nn/attention.hpp"
#include "lib/nn/causal_lm.hpp"
#include "lib/nn/mlp.hpp"

namespace trainhost::nn {
namespace {

Architecture gpt2(const ModelConfig& config, const std::string& /*type*/, Weights& weights) {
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
  const Activation activation = read_activation(config, "activation_function", "gelu_new");
  const double dropout = config.probability("resid_pdrop", 0.1);
  Attention::Settings attention{.heads = heads,
                                .key_value_heads = heads,
                                .head_size = width / heads,
                                .dropout = config.probability("attn_pdrop", 0.1)};

  Transformer transformer{
      .embedding = {
          .tokens = weights.embedding("transformer.wte", config.size("vocab_size", 50257), width),
          .positions = weights.embedding("transformer.wpe", positions, width),
          .dropout = config.probability("embd_pdrop", 0.1)}};
  for (int64_t layer = 0; layer < layers; ++layer) {
    const std::string name = fmt::format("transformer.h.{}.", layer);
    attention.scale = scales_by_layer ? scale / static_cast<double>(layer + 1) : scale;
    Block& block = transformer.blocks.emplace_back();
    block.attention.norm = weights.layer_norm(name + "ln_1", width, epsilon);
    block.attention.sublayer = std::make_shared<Attention>(
        attention, Attention::Layers{
                       .in = {weights.conv1d(name + "attn.c_attn", width, 3 * width)},
                       .out = {weights.conv1d(name + "attn.c_proj", width, width, residual_gain)}});
    block.mlp.norm = weights.layer_norm(name + "ln_2", width, epsilon);
    block.mlp.sublayer = std::make_shared<Mlp>(
        activation,
        Mlp::Layers{.in = {weights.conv1d(name + "mlp.c_fc", width, inner)},
                    .out = {weights.conv1d(name + "mlp.c_proj", inner, width, residual_gain)}});
    block.attention.dropout = block.mlp.dropout = dropout;
  }
  transformer.final_norm = weights.layer_norm("transformer.ln_f", width, epsilon);
  const LinearPtr head =
      weights.head(transformer.embedding.tokens, config.flag("tie_word_embeddings", true));

  return {.class_name = "GPT2LMHeadModel",
          .prefix = "transformer.",
          .stored_constants = {".attn.bias", ".attn.masked_bias"},
          .decoder = {std::move(transformer), {.head = {head}}}};
}

constexpr Family gpt2_family{gpt2, "c_attn"};

}  // namespace
}  // namespace trainhost::nn

TRAINHOST_PLUGIN(trainhost::nn::CausalLmPlugin<trainhost::nn::gpt2_family>,
                 {.id = "gpt2",
                  .version = TRAINHOST_VERSION,
                  .description = "GPT-2 language models",
                  .provides = "model:gpt2"})
