// What generation keeps of the tokens so far, so that a pass needs only the new ones.
#pragma once

#include <ATen/ATen.h>

#include <unordered_map>

namespace trainhost::nn {

/// For one sequence. It belongs to the caller, so the layers hold no state.
class KeyValueCache {
 public:
  int64_t length = 0;  ///< the tokens of earlier passes

  /// A layer's [key heads and then value heads, capacity, head size], with room for `tokens` more.
  const at::Tensor& reserve(const void* layer, int64_t heads, int64_t tokens, int64_t head_size,
                            const at::TensorOptions& options) {
    at::Tensor& store = stores_[layer];
    if (store.defined() && store.size(1) >= length + tokens) return store;
    at::Tensor larger = at::empty({heads, (length + tokens) * 3 / 2 + 16, head_size}, options);
    if (length > 0) larger.narrow(1, 0, length).copy_(store.narrow(1, 0, length));
    return store = std::move(larger);
  }

 private:
  std::unordered_map<const void*, at::Tensor> stores_;
};

}  // namespace trainhost::nn
