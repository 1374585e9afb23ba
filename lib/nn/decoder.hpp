// The pre-norm transformer decoder that GPT-2 and the Llama family both are. A plugin fills it in
// from config.json; decoder.cpp is its definition in plain ATen, for any device and precision.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "lib/nn/config.hpp"
#include "lib/nn/rope.hpp"

namespace trainhost {

enum class Activation : uint8_t { gelu, gelu_tanh, relu, silu };

Activation read_activation(const ModelConfig& config, const std::string& key,
                           const std::string& fallback);

struct Linear {
  at::Tensor weight;
  at::Tensor bias;            ///< may be undefined
  bool inputs_first = false;  ///< GPT-2 stores [inputs, outputs], the others [outputs, inputs]

  [[nodiscard]] int64_t inputs() const { return weight.size(inputs_first ? 0 : 1); }
  [[nodiscard]] int64_t outputs() const { return weight.size(inputs_first ? 1 : 0); }
};

/// LayerNorm if it has a bias, else RMSNorm.
struct Norm {
  at::Tensor weight, bias;
  double epsilon = 0;
};

struct Block {
  Norm attention_norm;
  std::vector<Linear> attention_in;  ///< queries, keys and values: one layer for all, or three
  Linear attention_out;
  Norm mlp_norm;
  std::vector<Linear> mlp_in;  ///< one layer, or a gate and the layer that it multiplies
  Linear mlp_out;
  double attention_scale = 1;
  int64_t window = 0;  ///< how many tokens each sees, itself included; 0 for all before it

  [[nodiscard]] bool is_gated() const { return mlp_in.size() == 2; }
  [[nodiscard]] std::vector<at::Tensor> trainable() const;
};

struct DropoutRates {
  double embedding = 0, attention = 0, residual = 0;
};

struct Decoder {
  at::Tensor token_embedding;
  at::Tensor position_embedding;  ///< undefined with RoPE
  std::optional<Rope> rope;
  std::vector<Block> blocks;
  Norm final_norm;
  Linear head;  ///< its weight may be token_embedding itself

  int64_t heads = 0, key_value_heads = 0, head_size = 0;
  int64_t padding_id = -1;  ///< looking this token up gives its embedding no gradient
  Activation activation = Activation::silu;
  DropoutRates dropout;
  bool recomputes = false;  ///< keep only each block's input for the backward pass

  [[nodiscard]] int64_t vocabulary() const { return token_embedding.size(0); }
  [[nodiscard]] int64_t width() const { return token_embedding.size(1); }

  /// [rows, length] to [rows, length, vocabulary]. Padding on the right needs no mask, because no
  /// token sees those after it.
  [[nodiscard]] at::Tensor logits(const at::Tensor& ids, bool training) const;
};

}  // namespace trainhost
