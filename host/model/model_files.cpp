#include "host/model/model_files.hpp"

#include "base/logging.hpp"
#include "base/manifest.hpp"
#include "base/tensor_file.hpp"
#include "base/text.hpp"

namespace trainhost {
namespace {

/// The new rows start at the mean of the old, so that they hardly change any prediction.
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

ModelFiles::ModelFiles(const Network& network, const Pretrained& pretrained,
                       const ModelSource& source, const Json& data_schema)
    : network_(network),
      pretrained_(pretrained),
      grown_rows_(source.grown_rows),
      config_(pretrained.saved_config(parse_json(network.model().config(), "the model's config"))) {
  if (!data_schema.is_null()) config_["data_schema"] = data_schema;
}

void ModelFiles::load(const fs::path& place) const {
  std::map<std::string, at::Tensor> targets;
  for (NamedTensor& each : network_.saved_tensors()) targets[each.name] = std::move(each.tensor);
  std::set<const void*> loaded;
  std::vector<std::string> unused;
  for (const fs::path& path : pretrained_.weight_files(place, true)) {
    const TensorFile file(path);
    for (const StoredTensor& stored : file.tensors()) {
      const std::optional<std::string> name = network_.model().own_name(stored.name);
      if (name && !targets.contains(*name)) unused.push_back(stored.name);
      if (!name || !targets.contains(*name)) continue;
      const at::Tensor& target = targets[*name];
      if (!stored.shape.empty() && target.dim() > 0 && grown_rows_.first > 0 &&
          std::pair(stored.shape[0], target.size(0)) == grown_rows_) {
        load_and_grow(file, stored, target);
      } else {
        file.copy_to(stored, target);
      }
      loaded.insert(target.unsafeGetTensorImpl());
    }
  }
  std::vector<std::string> missing;
  for (const auto& [name, tensor] : targets) {
    if (!loaded.contains(tensor.unsafeGetTensorImpl())) missing.push_back(name);
  }
  if (!missing.empty()) {
    throw input_error("{} lacks the weights {}. Check that it belongs to this model and config",
                      place.string(), first_few(missing));
  }
  if (!unused.empty())
    logging::warn("{} has weights that the model does not use: {}", place.string(),
                  first_few(unused));
}

std::vector<OutputFile> ModelFiles::export_files(bool for_checkpoint, bool copies) const {
  std::vector<OutputFile> files{OutputFile::of_text("config.json", dump_json(config_, 2) + "\n")};
  for (const auto& [name, bytes] : pretrained_.companion_files(for_checkpoint))
    files.push_back(OutputFile::of_text(name, bytes));
  files.push_back(tensor_output(weights_name, network_.saved_tensors(for_checkpoint), copies,
                                pretrained_.weights_metadata(config_)));
  return files;
}

}  // namespace trainhost
