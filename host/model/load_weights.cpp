// Reading a model's weights from one safetensors file or from shards.
#include <ATen/ATen.h>
#include <fmt/format.h>

#include <map>
#include <set>

#include "base/text.hpp"
#include "host/checkpoint/tensor_file.hpp"
#include "host/model/network.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

/// The new tokens start at the mean of the old, so that they hardly change any prediction.
void load_and_grow(const TensorFile& file, const StoredTensor& stored, const at::Tensor& target) {
  const at::Tensor old = target.detach().narrow(0, 0, stored.shape[0]);
  file.copy_to(stored, old);
  target.detach().slice(0, stored.shape[0]).copy_(old.mean(0, true));
}

std::string first_few(std::vector<std::string> names) {
  const size_t count = names.size();
  names.resize(std::min<size_t>(count, 4));
  return join(names) +
         (count > names.size() ? fmt::format(" and {} more", count - names.size()) : "");
}

}  // namespace

void Network::load_weights(const fs::path& place) {
  const std::set<fs::path> files = weight_files(place);
  if (files.empty()) {
    throw InputError(fmt::format(
        "{} has no model.safetensors. {}", place.string(),
        fs::exists(place / "pytorch_model.bin")
            ? "trainhost unpickles nothing: convert pytorch_model.bin with save_pretrained"
            : "To start from random weights, name the folder in config_name"));
  }
  std::map<std::string, at::Tensor> targets;
  for (NamedTensor& each : saved_tensors()) targets[each.name] = std::move(each.tensor);
  std::set<const void*> loaded;
  std::vector<std::string> unused;
  for (const fs::path& path : files) {
    const TensorFile file(path);
    for (const StoredTensor& stored : file.tensors()) {
      const std::optional<std::string> name = model_->own_name(stored.name);
      if (!name) continue;
      if (const auto target = targets.find(*name); target == targets.end()) {
        unused.push_back(stored.name);
      } else {
        if (!stored.shape.empty() && target->second.dim() > 0 && grown_vocabulary_.first > 0 &&
            std::pair(stored.shape[0], target->second.size(0)) == grown_vocabulary_) {
          load_and_grow(file, stored, target->second);
        } else {
          file.copy_to(stored, target->second);
        }
        loaded.insert(target->second.unsafeGetTensorImpl());
      }
    }
  }
  std::vector<std::string> missing;
  for (const auto& [name, tensor] : targets) {
    if (!loaded.contains(tensor.unsafeGetTensorImpl())) missing.push_back(name);
  }
  if (!missing.empty()) {
    throw InputError(
        fmt::format("{} lacks the weights {}. Check that it belongs to this model and config",
                    place.string(), first_few(missing)));
  }
  if (!unused.empty())
    console::warn(fmt::format("{} has weights that the model does not use: {}", place.string(),
                              first_few(unused)));
}

}  // namespace trainhost
