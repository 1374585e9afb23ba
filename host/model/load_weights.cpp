// Reading a model's weights from one safetensors file or from shards.
#include <ATen/ATen.h>
#include <fmt/format.h>

#include <map>
#include <set>

#include "host/checkpoint/tensor_file.hpp"
#include "host/model/network.hpp"
#include "host/runtime/console.hpp"
#include "support/text.hpp"

namespace trainhost {
namespace {

std::set<fs::path> weight_files(const fs::path& place) {
  if (!fs::is_directory(place)) return {place};
  if (fs::exists(place / "model.safetensors")) return {place / "model.safetensors"};
  const fs::path index_file = place / "model.safetensors.index.json";
  if (!fs::exists(index_file)) {
    throw InputError(fmt::format(
        "{} has no model.safetensors. {}", place.string(),
        fs::exists(place / "pytorch_model.bin")
            ? "trainhost unpickles nothing: convert pytorch_model.bin with save_pretrained"
            : "To start from random weights, name the folder in config_name"));
  }
  const Json index = read_json_file(index_file);
  std::set<fs::path> files;
  for (const Json& shard : index.contains("weight_map") ? index["weight_map"] : Json()) {
    if (!shard.is_string() || !stays_inside_folder(shard.get<std::string>())) {
      throw InputError(fmt::format("{}: the shard {} is no file inside its folder. Mend the index",
                                   index_file.string(), dump_json(shard)));
    }
    files.insert(place / shard.get<std::string>());
  }
  return files;
}

std::string first_few(std::vector<std::string> names) {
  const size_t count = names.size();
  names.resize(std::min<size_t>(count, 4));
  return join(names) +
         (count > names.size() ? fmt::format(" and {} more", count - names.size()) : "");
}

}  // namespace

void Network::load_weights(const fs::path& place) {
  std::map<std::string, at::Tensor> targets;
  for (NamedTensor& each : saved_tensors()) targets[each.name] = std::move(each.tensor);
  std::set<const void*> loaded;
  std::vector<std::string> unused;
  for (const fs::path& path : weight_files(place)) {
    const TensorFile file(path);
    for (const StoredTensor& stored : file.tensors()) {
      const std::optional<std::string> name = model_->own_name(stored.name);
      if (!name) continue;
      if (const auto target = targets.find(*name); target == targets.end()) {
        unused.push_back(stored.name);
      } else {
        file.copy_to(stored, target->second);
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
