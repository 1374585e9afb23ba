// A plugin's second values for parameters, which evaluations and saved models use (ext/training.h).
#pragma once

#include <ATen/ATen.h>

#include <map>
#include <string>
#include <trainhost/torch/model.hpp>

namespace trainhost {

class EvaluationWeights {
 public:
  /// On the CPU. The first call copies the weights.
  const at::Tensor& of(const Weight& parameter) {
    auto [entry, is_new] = entries_.try_emplace(parameter.name, parameter.tensor.detach());
    if (is_new) entry->second.other = copy_on_cpu(parameter.tensor);
    return entry->second.other;
  }
  /// What a checkpoint's model holds for a parameter or a buffer. Not while they are swapped in.
  [[nodiscard]] const at::Tensor& saved_values(const Weight& weight) const {
    const auto entry = entries_.find(weight.name);
    return entry == entries_.end() ? weight.tensor : entry->second.other;
  }
  /// The weights that the saved values stand in for.
  [[nodiscard]] std::vector<NamedTensor> trained() const {
    std::vector<NamedTensor> tensors;
    for (const auto& [name, entry] : entries_) tensors.push_back({name, entry.in_model});
    return tensors;
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] bool is_swapped_in() const { return is_swapped_in_; }
  void swap_in() { set_swapped_in(true); }
  void swap_out() { set_swapped_in(false); }
  /// The model keeps the values that it has now.
  void forget() { *this = {}; }
  /// The model gets its trained weights back.
  void drop() {
    swap_out();
    forget();
  }

  std::string owner;  ///< the instance

 private:
  struct Entry {
    at::Tensor in_model, other;
  };

  static at::Tensor copy_on_cpu(const at::Tensor& tensor) {
    return tensor.detach().to(at::kCPU, at::kFloat, false, true);
  }
  void set_swapped_in(bool wanted) {
    if (empty() || std::exchange(is_swapped_in_, wanted) == wanted) return;
    for (auto& [name, entry] : entries_) {
      at::Tensor leaving = copy_on_cpu(entry.in_model);
      entry.in_model.copy_(entry.other);
      entry.other.copy_(leaving);
    }
  }

  std::map<std::string, Entry> entries_;
  bool is_swapped_in_ = false;
};

}  // namespace trainhost
