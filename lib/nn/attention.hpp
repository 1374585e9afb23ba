// Causal self-attention, with grouped queries, RoPE and a sliding window. Only this layer decides
// which tokens see each other.
#pragma once

#include "lib/nn/block.hpp"
#include "lib/nn/linear.hpp"
#include "lib/nn/rope.hpp"

namespace trainhost::nn {

class Attention final : public Sublayer {
 public:
  struct Settings {
    int64_t heads = 0, key_value_heads = 0, head_size = 0;
    double scale = 1;
    double dropout = 0;
    std::shared_ptr<const Rope> rope;  ///< may be null
    int64_t window = 0;  ///< how many tokens each sees, itself included; 0 for all before it
  };
  struct Layers {
    Projection in;  ///< queries, keys and values: one layer for all, or three
    Projection out;
  };

  Attention(Settings settings, Layers layers)
      : settings_(std::move(settings)), in_(std::move(layers.in)), out_(std::move(layers.out)) {}

  void list_trainable(Trainable& list) const override {
    in_.list_trainable(list);
    out_.list_trainable(list);
  }

  /// Padding on the right needs no mask, because no token sees those after it.
  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const PlainPass& pass) const override {
    std::vector<at::Tensor> parts;
    for (size_t i = 0; i < in_.size(); ++i) parts.push_back(in_[i].forward(x, pass));
    if (parts.size() == 1) parts = parts[0].chunk(3, -1);
    for (at::Tensor& part : parts)
      part = part.unflatten(-1, {-1, settings_.head_size}).transpose(1, 2);
    at::Tensor queries = parts[0], keys = parts[1], values = parts[2];
    if (settings_.rope) {
      queries = rotate(queries);
      keys = rotate(keys);
    }
    if (const int64_t group = settings_.heads / settings_.key_value_heads; group > 1) {
      keys = keys.repeat_interleave(group, 1);
      values = values.repeat_interleave(group, 1);
    }
    const std::optional<at::Tensor> mask = window_mask(x.size(1), x.device());
    const at::Tensor heads = at::scaled_dot_product_attention(queries, keys, values, mask,
                                                              pass.training ? settings_.dropout : 0,
                                                              /*is_causal=*/!mask, settings_.scale);
    return out_[0].forward(heads.transpose(1, 2).flatten(2), pass);
  }

  [[nodiscard]] Saved tuned_start(Matrix x, TunedPass& pass) const override {
    Saved saved(saved_count);
    saved[projected] = in_.tuned_forward(x, {}, pass);
    tuned_rotate(saved[projected], 1, pass);
    saved[log_sums] = Buffer(settings_.heads, x.rows);
    saved[mixed] = Buffer(x.rows, out_.inputs());
    best_kernels()->attend(kernel_arguments(saved, pass));
    return saved;
  }

  [[nodiscard]] Buffer tuned_finish(const Saved& saved, Matrix addend,
                                    TunedPass& pass) const override {
    return out_.tuned_forward(saved[mixed], addend, pass);
  }

  [[nodiscard]] Buffer tuned_backward(Matrix x, const Saved& saved, Matrix d_out,
                                      TunedPass& pass) const override {
    out_.add_gradients(saved[mixed], d_out, pass);
    const Buffer d_projected(x.rows, saved[projected].columns);
    best_kernels()->attend_backward(kernel_arguments(saved, pass), d_projected,
                                    out_.tuned_backward(d_out, pass));
    tuned_rotate(d_projected, -1, pass);
    in_.add_gradients(x, d_projected, pass);
    return in_.tuned_backward(d_projected, pass);
  }

 private:
  enum SavedIndex : uint8_t { projected, log_sums, mixed, saved_count };

  /// x is [rows, heads, length, head size].
  [[nodiscard]] at::Tensor rotate(const at::Tensor& x) const {
    const auto [cos, sin] = settings_.rope->rotation(x.size(2), x.device());
    const std::vector<at::Tensor> half = x.chunk(2, -1);
    return at::cat({half[0] * cos - half[1] * sin, half[1] * cos + half[0] * sin}, -1);
  }

  /// Rotates the queries and keys in place. A direction of -1 gives the backward pass.
  void tuned_rotate(Matrix all, float direction, const TunedPass& pass) const {
    if (!settings_.rope) return;
    const auto [cos, sin] = settings_.rope->rotation(pass.padded_length, at::kCPU);
    const int64_t width = (settings_.heads + settings_.key_value_heads) * settings_.head_size;
    best_kernels()->rotate(all.column_range(0, width), view(cos), view(sin), pass.positions.data(),
                           direction);
  }

  /// Which keys each query may see; none where being causal says it all.
  [[nodiscard]] std::optional<at::Tensor> window_mask(int64_t length, at::Device device) const {
    const int64_t window = settings_.window;
    if (window == 0 || window >= length) return std::nullopt;
    return at::ones({length, length}, at::dtype(at::kBool).device(device)).tril().triu(1 - window);
  }

  [[nodiscard]] kernels::Attention kernel_arguments(const Saved& saved, TunedPass& pass) const {
    return {.inputs = saved[projected],
            .out = saved[mixed],
            .log_sums = saved[log_sums],
            .starts = pass.starts.data(),
            .sequences = std::ssize(pass.starts) - 1,
            .heads = settings_.heads,
            .key_value_heads = settings_.key_value_heads,
            .head_size = settings_.head_size,
            .window = settings_.window,
            .scale = static_cast<float>(settings_.scale),
            .dropout = pass.dropout(settings_.dropout, DropoutSite::attention_weights)};
  }

  Settings settings_;
  Projection in_, out_;
};

}  // namespace trainhost::nn
