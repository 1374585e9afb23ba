// Llama and its relatives: rotary positions, RMSNorm, grouped-query attention and a gated MLP.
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
  std::optional<int64_t> key_value_heads, head_size;
  int64_t width = 4096, layers = 32, heads = 32;

  [[nodiscard]] bool is_gemma() const { return type == "gemma3_text"; }
};

const Defaults& find_defaults(const std::string& type) {
  static constexpr std::array<Defaults, 5> families{{
      {"llama", "LlamaForCausalLM", 32000, 11008, 2048},
      {"mistral", "MistralForCausalLM", 32000, 14336, 131072, 8},
      {"qwen2", "Qwen2ForCausalLM", 151936, 22016, 32768, 32},
      {"qwen3", "Qwen3ForCausalLM", 151936, 22016, 32768, 32, 128},
      {"gemma3_text", "Gemma3ForCausalLM", 262208, 9216, 131072, 4, 256, 2304, 26, 8},
  }};
  const auto* family = std::ranges::find(families, type, &Defaults::type);
  if (family == families.end()) {
    throw input_error("the model type \"{}\" must be llama, mistral, qwen2, qwen3 or gemma3_text",
                      type);
  }
  return *family;
}

/// Each layer's sliding window, 0 where it sees everything.
std::vector<int64_t> read_windows(const ModelConfig& config, const Defaults& family) {
  const int64_t layers =
      config.integer("num_hidden_layers", family.layers, 1, ModelConfig::max_layers);
  std::vector<int64_t> windows(layers);
  if (family.type == "llama") return windows;
  const bool is_qwen = family.type.starts_with("qwen");
  const bool slides =
      !config.is_null("sliding_window") && (!is_qwen || config.flag("use_sliding_window", false));
  const int64_t window = slides ? config.size("sliding_window", 4096) : 0;

  if (!config.has("layer_types")) {
    const int64_t full_layers =
        is_qwen ? config.integer("max_window_layers", 28, 0, ModelConfig::max_size) : 0;
    const int64_t period =
        family.is_gemma() ? config.size("sliding_window_pattern", 6) : layers + 1;
    for (int64_t layer = full_layers; layer < layers; ++layer)
      windows[layer] = (layer + 1) % period == 0 ? 0 : window;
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

/// Gemma's config as that of a model with one RoPE: that of its sliding or its full layers.
ModelConfig with_rope_of(const ModelConfig& config, bool slides) {
  Json rope = config.section("rope_parameters")
                  .section(slides ? "sliding_attention" : "full_attention")
                  .values();
  if (!slides) rope.update(config.section("rope_scaling").values());
  rope.emplace("rope_theta", slides ? config.positive("rope_local_base_freq", 10'000)
                                    : config.positive("rope_theta", 1'000'000));
  return config.with({{"rope_parameters", rope}, {"rope_scaling", nullptr}});
}

/// `slides` matters to Gemma alone.
Attention::Settings read_attention(const ModelConfig& config, const Defaults& family, int64_t width,
                                   bool slides) {
  const int64_t heads = config.size("num_attention_heads", family.heads);
  const int64_t key_value_heads =
      config.is_null("num_key_value_heads")
          ? heads
          : config.size("num_key_value_heads", family.key_value_heads.value_or(heads));
  if (heads % key_value_heads != 0) {
    config.refuse("num_key_value_heads", fmt::format("it must divide the {} heads", heads));
  }
  const int64_t head_size = config.size("head_dim", family.head_size.value_or(width / heads));
  if (head_size % 2 != 0 || heads * head_size > ModelConfig::max_size) {
    config.refuse(
        config.has("head_dim") ? "head_dim" : "num_attention_heads",
        fmt::format("RoPE needs heads of an even size, {} in all at most", ModelConfig::max_size));
  }
  const int64_t positions = config.size("max_position_embeddings", family.positions);
  return {.heads = heads,
          .key_value_heads = key_value_heads,
          .head_size = head_size,
          .scale = 1 / std::sqrt(family.is_gemma() ? config.positive("query_pre_attn_scalar", 256)
                                                   : head_size),
          .dropout = config.probability("attention_dropout", 0),
          .rope = std::make_shared<Rope>(read_rope(
              family.is_gemma() ? with_rope_of(config, slides) : config, head_size, positions))};
}

/// -1 if there is none. In the config, a negative id counts from the end.
int64_t read_padding_id(const ModelConfig& config, const Defaults& family, int64_t vocabulary) {
  if (!config.has("pad_token_id"))
    return family.is_gemma() && !config.is_null("pad_token_id") ? 0 : -1;
  return (config.integer("pad_token_id", {}, -vocabulary, vocabulary - 1) + vocabulary) %
         vocabulary;
}

Architecture llama(const ModelConfig& config, const std::string& type, Weights& weights) {
  const Defaults& family = find_defaults(type);
  const int64_t vocabulary = config.size("vocab_size", family.vocabulary);
  const int64_t width = config.size("hidden_size", family.width);
  const int64_t inner = config.size("intermediate_size", family.inner);
  const double epsilon = config.positive("rms_norm_eps", 1e-6);
  const bool is_gemma = family.is_gemma(), has_head_norms = is_gemma || type == "qwen3";
  const bool out_bias = (type == "llama" || has_head_norms) && config.flag("attention_bias", false);
  const bool in_bias = out_bias || type == "qwen2";
  const bool mlp_bias = type == "llama" && config.flag("mlp_bias", false);
  const Activation activation =
      is_gemma ? read_activation(config, "hidden_activation", "gelu_pytorch_tanh")
               : read_activation(config, "hidden_act", "silu");
  config.forbid("final_logit_softcapping", "capped logits");
  config.forbid("attn_logit_softcapping", "capped attention scores");
  config.forbid("use_bidirectional_attention", "bidirectional attention");
  const Attention::Settings full = read_attention(config, family, width, false);
  const Attention::Settings sliding = is_gemma ? read_attention(config, family, width, true) : full;
  const int64_t queries = full.heads * full.head_size, keys = full.key_value_heads * full.head_size;
  const auto norm = [&](const std::string& name, int64_t size) {
    return weights.rms_norm(name, size, epsilon, is_gemma ? 1 : 0);
  };

  Transformer transformer{
      .embedding = {.tokens = weights.embedding("model.embed_tokens", vocabulary, width),
                    .padding_id = read_padding_id(config, family, vocabulary),
                    .scale = is_gemma ? static_cast<float>(std::sqrt(width)) : 1}};
  for (const int64_t window : read_windows(config, family)) {
    const std::string name = fmt::format("model.layers.{}.", transformer.blocks.size());
    Attention::Settings attention = window > 0 ? sliding : full;
    attention.window = window;
    Block& block = transformer.blocks.emplace_back();
    block.attention.norm = norm(name + "input_layernorm", width);
    Attention::Layers layers{
        .in = {weights.linear(name + "self_attn.q_proj", width, queries, in_bias),
               weights.linear(name + "self_attn.k_proj", width, keys, in_bias),
               weights.linear(name + "self_attn.v_proj", width, keys, in_bias)},
        .out = {weights.linear(name + "self_attn.o_proj", queries, width, out_bias)}};
    if (has_head_norms) {
      layers.head_norms = {norm(name + "self_attn.q_norm", full.head_size),
                           norm(name + "self_attn.k_norm", full.head_size)};
    }
    block.attention.sublayer = std::make_shared<Attention>(attention, std::move(layers));
    block.mlp.norm = norm(name + "post_attention_layernorm", width);
    block.mlp.sublayer = std::make_shared<Mlp>(
        activation,
        Mlp::Layers{.in = {weights.linear(name + "mlp.gate_proj", width, inner, mlp_bias),
                           weights.linear(name + "mlp.up_proj", width, inner, mlp_bias)},
                    .out = {weights.linear(name + "mlp.down_proj", inner, width, mlp_bias)}});
    if (!is_gemma) continue;
    // Here post_attention_layernorm is what its name says, and the MLP has two norms of its own.
    block.attention.sublayer =
        std::make_shared<NormedSublayer>(block.attention.sublayer, block.mlp.norm);
    block.mlp.norm = norm(name + "pre_feedforward_layernorm", width);
    block.mlp.sublayer = std::make_shared<NormedSublayer>(
        block.mlp.sublayer, norm(name + "post_feedforward_layernorm", width));
  }
  transformer.final_norm = norm("model.norm", width);
  const LinearPtr head =
      weights.head(transformer.embedding.tokens, config.flag("tie_word_embeddings", is_gemma));

  return {.class_name = family.class_name,
          .prefix = "model.",
          .stored_constants = {"rotary_emb.inv_freq"},
          .decoder = {std::move(transformer), {.head = {head}}}};
}

constexpr Family llama_family{llama, "q_proj v_proj"};

}  // namespace
}  // namespace trainhost::nn

TRAINHOST_PLUGIN(
    trainhost::nn::CausalLmPlugin<trainhost::nn::llama_family>,
    {.id = "llama",
     .version = TRAINHOST_VERSION,
     .description = "Llama, Mistral, Qwen2, Qwen3 and Gemma 3 language models",
     .provides = "model:llama model:mistral model:qwen2 model:qwen3 model:gemma3_text"})
