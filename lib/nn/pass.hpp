// Every layer has two forms. The plain form is ATen under autograd, for any device and precision.
// The tuned form keeps float32 on the CPU, with a backward pass written by hand and a token to each
// row of a matrix. This is what a pass of either kind gives the layers.
#pragma once

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "lib/kernels/kernels.hpp"
#include "lib/nn/buffer.hpp"
#include "lib/nn/key_value_cache.hpp"

namespace trainhost::nn {

using kernels::best_kernels;

/// Sums over the tokens that have a target.
struct TokenMeasures {
  double entropy = 0, hits = 0, count = 0;
};

struct PlainPass {
  bool training = false;
  KeyValueCache* cache = nullptr;  ///< in generation, where the pass has one row
  /// [rows, length] if rows are packed: each example counts from 0, and sees only itself.
  at::Tensor positions;
  TokenMeasures* measures = nullptr;  ///< the loss sets them, if they are wanted
  // An encoder's: [rows, length], and undefined if there is no padding, or only type 0.
  at::Tensor is_token, types;

  /// How many tokens come before those of this pass.
  [[nodiscard]] int64_t past() const { return cache != nullptr ? cache->length : 0; }
};

/// The places in a block that draw a dropout mask. The embedding uses the first block's seeds.
enum class DropoutSite : uint8_t { embedding, attention_weights, attention_out, mlp_out, count };

struct TunedPass {
  bool training = false;
  int64_t padded_length = 0;
  /// The rows of the batch end to end, without their padding. Positions count from past().
  std::vector<int64_t> ids, positions;
  std::vector<int64_t> starts{0};     ///< each row's first token, and then the number of tokens
  int64_t block = 0, blocks = 0;      ///< the running block and their number, set by Transformer
  at::Tensor seeds;                   ///< [block, site]; undefined until a mask is needed
  KeyValueCache* cache = nullptr;     ///< in generation, where the pass has one row
  TokenMeasures* measures = nullptr;  ///< as in PlainPass
  std::vector<int64_t> types;         ///< of an encoder's tokens, beside `ids`
  at::Tensor pixels;                  ///< of a batch of images, which has `starts` and no `ids`
  at::Tensor embedded;                ///< the input of the embedding's norm
  /// The tokens whose features are used, if not all. The last block's MLP computes only those.
  std::optional<std::vector<int64_t>> wanted;
  /// What a layer leaves for a later call of its own, under an address of its own.
  std::map<const void*, Buffer> kept;
  bool keeps = false;  ///< the running block's backward pass follows, with no other forward pass
  /// Whether linear layers multiply in bfloat16.
  bool in_bf16 = at::autocast::is_autocast_enabled(at::kCPU);

  /// How many tokens come before those of this pass.
  [[nodiscard]] int64_t past() const { return cache != nullptr ? cache->length : 0; }

  void add_row(std::span<const int64_t> row) {
    ids.insert(ids.end(), row.begin(), row.end());
    for (int64_t position = 0; position < std::ssize(row); ++position)
      positions.push_back(position);
    starts.push_back(std::ssize(ids));
  }

  /// The same site of the same block gets the same mask throughout the pass.
  [[nodiscard]] kernels::Dropout dropout(double rate, DropoutSite site) {
    if (!training || rate == 0) return {};
    constexpr auto sites = static_cast<int64_t>(DropoutSite::count);
    // From the generator that the host seeds and saves, so a resumed run draws the same masks.
    if (!seeds.defined()) seeds = at::empty({blocks, sites}, at::kLong).random_();
    const int64_t index = block * sites + static_cast<int64_t>(site);
    return {rate, static_cast<uint64_t>(seeds.const_data_ptr<int64_t>()[index])};
  }
};

/// A contiguous float32 matrix on the CPU.
inline Matrix view(const at::Tensor& matrix) {
  return {matrix.data_ptr<float>(), matrix.size(0), matrix.size(1), matrix.size(1)};
}

inline at::Tensor as_tensor(Matrix x) {
  return at::from_blob(x.data, {x.rows, x.columns}, {x.stride, 1}, at::kFloat);
}

inline void scale_in_place(Matrix x, float scale) {
  for (int64_t row = 0; row < x.rows && scale != 1; ++row)
    std::for_each_n(x.row(row), x.columns, [=](float& value) { value *= scale; });
}

/// A weight as a right factor. A frozen one may be bfloat16.
inline kernels::Factor factor(const at::Tensor& weight, bool is_transposed) {
  if (weight.scalar_type() == at::kFloat) return {view(weight), is_transposed};
  const auto* halves = static_cast<const uint16_t*>(weight.const_data_ptr());
  return {{}, is_transposed, {halves, weight.size(0), weight.size(1), weight.size(1)}};
}

inline bool is_trainable(const at::Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad();
}

inline const float* values_or_null(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
}

inline float* gradient_or_null(const at::Tensor& tensor) {
  return is_trainable(tensor) ? tensor.grad().data_ptr<float>() : nullptr;
}

/// A list of the parameters that are not frozen.
struct Trainable {
  std::vector<at::Tensor> tensors;
  bool with_frozen = false;

  void add(const at::Tensor& parameter) {
    if (with_frozen ? parameter.defined() : is_trainable(parameter)) tensors.push_back(parameter);
  }
  /// Those of a layer, roughly in the order of their use.
  static std::vector<at::Tensor> of(const auto& layer, bool with_frozen = false) {
    Trainable list{.with_frozen = with_frozen};
    layer.list_trainable(list);
    return std::move(list.tensors);
  }
};

}  // namespace trainhost::nn
