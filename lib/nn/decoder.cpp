#include "lib/nn/decoder.hpp"

#include <ATen/ATen.h>

#include "lib/nn/recompute.hpp"

namespace trainhost {
namespace {

at::Tensor project(const Linear& layer, const at::Tensor& x) {
  return at::linear(x, layer.inputs_first ? layer.weight.t() : layer.weight, layer.bias);
}

at::Tensor normalize(const Norm& norm, const at::Tensor& x) {
  if (!norm.bias.defined()) return at::rms_norm(x, x.size(-1), norm.weight, norm.epsilon);
  return at::layer_norm(x, x.size(-1), norm.weight, norm.bias, norm.epsilon);
}

at::Tensor activate(Activation activation, const at::Tensor& x) {
  if (activation == Activation::relu) return at::relu(x);
  if (activation == Activation::silu) return at::silu(x);
  return at::gelu(x, activation == Activation::gelu_tanh ? "tanh" : "none");
}

at::Tensor rotate(const Rotation& rotation, const at::Tensor& x) {
  const auto& [cos, sin] = rotation;
  const std::vector<at::Tensor> half = x.chunk(2, -1);
  return at::cat({half[0] * cos - half[1] * sin, half[1] * cos + half[0] * sin}, -1);
}

/// Which keys each query may see; none where being causal says it all.
std::optional<at::Tensor> window_mask(int64_t window, int64_t length, at::Device device) {
  if (window == 0 || window >= length) return std::nullopt;
  return at::ones({length, length}, at::dtype(at::kBool).device(device)).tril().triu(1 - window);
}

at::Tensor attention(const Decoder& decoder, const Block& block, const Rotation& rotation,
                     double dropout, const at::Tensor& x) {
  std::vector<at::Tensor> parts;
  parts.reserve(3);
  for (const Linear& layer : block.attention_in) parts.push_back(project(layer, x));
  if (parts.size() == 1) parts = parts[0].chunk(3, -1);
  for (at::Tensor& part : parts) part = part.unflatten(-1, {-1, decoder.head_size}).transpose(1, 2);
  at::Tensor queries = parts[0], keys = parts[1], values = parts[2];
  if (decoder.rope) {
    queries = rotate(rotation, queries);
    keys = rotate(rotation, keys);
  }
  if (const int64_t group = decoder.heads / decoder.key_value_heads; group > 1) {
    keys = keys.repeat_interleave(group, 1);
    values = values.repeat_interleave(group, 1);
  }
  const std::optional<at::Tensor> mask = window_mask(block.window, x.size(1), x.device());
  const at::Tensor mixed = at::scaled_dot_product_attention(
      queries, keys, values, mask, dropout, /*is_causal=*/!mask, block.attention_scale);
  return project(block.attention_out, mixed.transpose(1, 2).flatten(2));
}

at::Tensor mlp(const Decoder& decoder, const Block& block, const at::Tensor& x) {
  at::Tensor hidden = activate(decoder.activation, project(block.mlp_in[0], x));
  if (block.is_gated()) hidden = hidden * project(block.mlp_in[1], x);
  return project(block.mlp_out, hidden);
}

}  // namespace

at::Tensor Decoder::logits(const at::Tensor& ids, bool training) const {
  const DropoutRates rates = training ? dropout : DropoutRates{};
  const int64_t length = ids.size(1);
  const Rotation rotation = rope ? rope->rotation(length, ids.device()) : Rotation{};

  at::Tensor hidden = at::embedding(token_embedding, ids, padding_id);
  if (position_embedding.defined()) hidden = hidden + position_embedding.narrow(0, 0, length);
  hidden = at::dropout(hidden, rates.embedding, training);
  for (const Block& block : blocks) {
    const auto run = [this, &block, rotation, rates, training](at::Tensor x) {
      const at::Tensor mixed =
          attention(*this, block, rotation, rates.attention, normalize(block.attention_norm, x));
      x = x + at::dropout(mixed, rates.residual, training);
      const at::Tensor update = mlp(*this, block, normalize(block.mlp_norm, x));
      return x + at::dropout(update, rates.residual, training);
    };
    hidden = recomputes && training ? recompute(run, hidden, block.trainable()) : run(hidden);
  }
  return project(head, normalize(final_norm, hidden));
}

std::vector<at::Tensor> Block::trainable() const {
  std::vector<at::Tensor> found;
  const auto add = [&](const auto& layer) {
    for (const at::Tensor& tensor : {layer.weight, layer.bias}) {
      if (tensor.defined() && tensor.requires_grad()) found.push_back(tensor);
    }
  };
  add(attention_norm);
  for (const Linear& layer : attention_in) add(layer);
  add(attention_out);
  add(mlp_norm);
  for (const Linear& layer : mlp_in) add(layer);
  add(mlp_out);
  return found;
}

Activation read_activation(const ModelConfig& config, const std::string& key,
                           const std::string& fallback) {
  const std::string name = config.choice(
      key, fallback,
      {"gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu", "silu", "swish"});
  if (name == "gelu") return Activation::gelu;
  if (name == "relu") return Activation::relu;
  return name.starts_with("gelu") ? Activation::gelu_tanh : Activation::silu;
}

}  // namespace trainhost
