// From a module's named tensors to the weights that the host trains and saves.
#pragma once

#include <algorithm>
#include <cctype>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "model.hpp"

namespace trainhost {

/// Trainer's rule: no weight decay inside an nn.LayerNorm, nor where the name says bias or norm.
inline bool decays(const std::string& name, const std::set<std::string>& layer_norms) {
  if (layer_norms.contains(name.substr(0, name.rfind('.')))) return false;
  std::string path = "." + name + ".";
  std::ranges::transform(path, path.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::none_of(
      std::initializer_list<const char*>{"bias", "layernorm", "rmsnorm", ".norm.", "_norm."},
      [&](const char* part) { return path.find(part) != std::string::npos; });
}

/// Each tensor once, under its first name; a tied tensor's other names become aliases.
/// `layer_norms` holds the paths of the LayerNorm modules.
inline std::vector<Weight> as_weights(const std::vector<NamedTensor>& tensors,
                                      const std::set<std::string>& layer_norms = {}) {
  std::vector<Weight> weights;
  std::unordered_map<const void*, size_t> seen;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) continue;
    if (tensor.requires_grad() && tensor.scalar_type() != at::kFloat) {
      throw InputError("the parameter " + name + " has the type " +
                       c10::toString(tensor.scalar_type()) +
                       ", and only float32 is trained. Call model.float() before saving the model; "
                       "for mixed precision set bf16 or fp16");
    }
    const auto [first, is_new] = seen.emplace(tensor.unsafeGetTensorImpl(), weights.size());
    if (is_new) {
      weights.push_back({name, tensor, decays(name, layer_norms)});
    } else {
      weights[first->second].aliases.push_back(name);
    }
  }
  return weights;
}

}  // namespace trainhost
