// How generation reaches the key-value cache of a bundled decoder, by dynamic_cast from its Model.
// Both sides are built together, so this is no part of the SDK.
#pragma once

#include <span>

#include "lib/nn/key_value_cache.hpp"

namespace trainhost::nn {

class CachedModel {
 public:
  virtual ~CachedModel() = default;

  [[nodiscard]] virtual int64_t vocabulary() const = 0;
  /// The most tokens that it can read; 0 if there is no such limit, as with RoPE.
  [[nodiscard]] virtual int64_t position_limit() const = 0;
  /// Adds `ids` to the cache, and gives the logits of the token after them. They are at least one,
  /// and within both limits.
  [[nodiscard]] virtual at::Tensor next_logits(std::span<const int64_t> ids,
                                               KeyValueCache& cache) const = 0;
};

}  // namespace trainhost::nn
