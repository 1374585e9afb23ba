// Llama, Mistral and Qwen2: rotary positions, RMSNorm, grouped-query attention and a gated MLP.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.hpp"
#include "lib/nn/attention.hpp"
#include "lib/nn/causal_lm.hpp"
#include "lib/nn/mlp.hpp"

namespace trainhost::nn {
namespace {

/// What transformers assumes where config.json is silent.
struct Defaults {
  std::string_view type;
  const char* class_name;
  int64_t vocabulary, inner, positions;
  std::optional<int64_t> key_value_heads;
};

const Defaults& find_defaults(const std::string& type) {
  static constexpr std::array<Defaults, 3> families{{
      {"llama", "LlamaForCausalLM", 32000, 11008, 2048, std::nullopt},
      {"mistral", "MistralForCausalLM", 32000, 14336, 131072, 8},
      {"qwen2", "Qwen2ForCausalLM", 151936, 22016, 32768, 32},
  }};
  const auto* family = std::ranges::find(families, type, &Defaults::type);
  if (family == families.end()) {
    throw input_error("the model type \"{}\" must be llama, mistral or qwen2", type);
  }
  return *family;
}

/// Each layer's sliding window, 0 where it sees everything.
std::vector<int64_t> read_windows(const ModelConfig& config, const std::string& type) {
  const int64_t layers = config.integer("num_hidden_layers", 32, 1, ModelConfig::max_layers);
  std::vector<int64_t> windows(layers);
  if (type == "llama") return windows;
  const bool slides = !config.is_null("sliding_window") &&
                      (type == "mistral" || config.flag("use_sliding_window", false));
  const int64_t window = slides ? config.size("sliding_window", 4096) : 0;

  if (!config.has("layer_types")) {
    const int64_t full_layers =
        type == "qwen2" ? config.integer("max_window_layers", 28, 0, ModelConfig::max_size) : 0;
    std::fill(windows.begin() + std::min(full_layers, layers), windows.end(), window);
    return windows;
  }
  const Json& kinds = config.values().at("layer_types");
  if (!kinds.is_array() || std::ssize(kinds) != layers) {
    config.refuse("layer_types", fmt::format("it must list all {} layers", layers));
  }
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (kinds[layer] == "full_attention") continue;
    if (kinds[layer] != "sliding_attention" || !slides) {
      config.refuse("layer_types",
                    "each must be full_attention or, with a window in use, sliding_attention");
    }
    windows[layer] = window;
  }
  return windows;
}

Attention::Settings read_attention(const ModelConfig& config, const Defaults& family,
                                   int64_t width) {
  const int64_t heads = config.size("num_attention_heads", 32);
  const int64_t key_value_heads =
      config.is_null("num_key_value_heads")
          ? heads
          : config.size("num_key_value_heads", family.key_value_heads.value_or(heads));
  if (heads % key_value_heads != 0) {
    config.refuse("num_key_value_heads", fmt::format("it must divide the {} heads", heads));
  }
  const int64_t head_size = config.size("head_dim", width / heads);
  if (head_size % 2 != 0 || heads * head_size > ModelConfig::max_size) {
    config.refuse(
        config.has("head_dim") ? "head_dim" : "num_attention_heads",
        fmt::format("RoPE needs heads of an even size, {} in all at most", ModelConfig::max_size));
  }
  const int64_t positions = config.size("max_position_embeddings", family.positions);
  return {.heads = heads,
          .key_value_heads = key_value_heads,
          .head_size = head_size,
          .scale = 1 / std::sqrt(head_size),
          .dropout = config.probability("attention_dropout", 0),
          .rope = std::make_shared<Rope>(read_rope(config, head_size, positions))};
}

/// -1 if there is none. In the config, a negative id counts from the end.
int64_t read_padding_id(const ModelConfig& config, int64_t vocabulary) {
  if (!config.has("pad_token_id")) return -1;
  return (config.integer("pad_token_id", {}, -vocabulary, vocabulary - 1) + vocabulary) %
         vocabulary;
}

Architecture llama(const ModelConfig& config, const std::string& type, Weights& weights) {
  const Defaults& family = find_defaults(type);
  const int64_t vocabulary = config.size("vocab_size", family.vocabulary);
  const int64_t width = config.size("hidden_size", 4096);
  const int64_t inner = config.size("intermediate_size", family.inner);
  const double epsilon = config.positive("rms_norm_eps", 1e-6);
  const bool out_bias = type == "llama" && config.flag("attention_bias", false);
  const bool in_bias = out_bias || type == "qwen2";
  const bool mlp_bias = type == "llama" && config.flag("mlp_bias", false);
  const Activation activation = read_activation(config, "hidden_act", "silu");
  Attention::Settings attention = read_attention(config, family, width);
  const int64_t queries = attention.heads * attention.head_size;
  const int64_t keys = attention.key_value_heads * attention.head_size;

  Transformer transformer{
      .embedding = {.tokens = weights.embedding("model.embed_tokens", vocabulary, width),
                    .padding_id = read_padding_id(config, vocabulary)}};
  for (const int64_t window : read_windows(config, type)) {
    const std::string name = fmt::format("model.layers.{}.", transformer.blocks.size());
    attention.window = window;
    Block& block = transformer.blocks.emplace_back();
    block.attention.norm = weights.rms_norm(name + "input_layernorm", width, epsilon);
    block.attention.sublayer = std::make_shared<Attention>(
        attention,
        Attention::Layers{
            .in = {weights.linear(name + "self_attn.q_proj", width, queries, in_bias),
                   weights.linear(name + "self_attn.k_proj", width, keys, in_bias),
                   weights.linear(name + "self_attn.v_proj", width, keys, in_bias)},
            .out = {weights.linear(name + "self_attn.o_proj", queries, width, out_bias)}});
    block.mlp.norm = weights.rms_norm(name + "post_attention_layernorm", width, epsilon);
    block.mlp.sublayer = std::make_shared<Mlp>(
        activation,
        Mlp::Layers{.in = {weights.linear(name + "mlp.gate_proj", width, inner, mlp_bias),
                           weights.linear(name + "mlp.up_proj", width, inner, mlp_bias)},
                    .out = {weights.linear(name + "mlp.down_proj", inner, width, mlp_bias)}});
  }
  transformer.final_norm = weights.rms_norm("model.norm", width, epsilon);
  const LinearPtr head =
      weights.head(transformer.embedding.tokens, config.flag("tie_word_embeddings", false));

  return {.class_name = family.class_name,
          .prefix = "model.",
          .stored_constants = {"rotary_emb.inv_freq"},
          .decoder = {std::move(transformer), {.head = {head}}}};
}

}  // namespace
}  // namespace trainhost::nn

TRAINHOST_PLUGIN(trainhost::nn::CausalLmPlugin<trainhost::nn::llama>,
                 {.id = "llama",
                  .version = TRAINHOST_VERSION,
                  .description = "Llama, Mistral and Qwen2 language models",
                  .provides = "model:llama model:mistral model:qwen2"})
