#include "lib/own_model/model_file.hpp"

#include <caffe2/serialize/inline_container.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/tensor_file.hpp"
#include "lib/tasks/loss/splits.hpp"

namespace trainhost {
namespace {

ModelFile identify_model_file(const std::string& path) {
  const MappedFile file(path);
  if (file.bytes().starts_with("\x80")) return ModelFile::pickle;
  try {
    caffe2::serialize::PyTorchStreamReader zip(path);
    if (zip.hasRecord("archive_format")) return ModelFile::exported;
    if (zip.hasRecord("constants.pkl")) return ModelFile::torchscript;
    return zip.hasRecord("data.pkl") ? ModelFile::pickle : ModelFile::unknown;
  } catch (const c10::Error&) {
    return ModelFile::unknown;
  }
}

/// Without the notes on where in the user's source each node came from.
std::string graph_alone(std::string_view text) {
  const auto keeps = [](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    return event != Json::parse_event_t::key || parsed != "metadata";
  };
  return dump_json(Json::parse(text, keeps).at("graph_module").at("graph"));
}

std::string model_file_path(const Host& host, const ModelContext& context) {
  const Value saved = host.model_config()["model_name_or_path"];
  if (!context.path.empty() && !fs::is_directory(context.path)) return context.path;
  if (!saved.is_set()) {
    throw InputError("a model of the type " + context.type +
                     " comes from a file. Set model_name_or_path to it");
  }
  if (!fs::exists(saved.text())) {
    throw InputError(context.path + " holds weights for " + saved.text() + ", which is gone. Set " +
                     "model_name_or_path to that file, and model_weights to this folder");
  }
  return saved.text();
}

}  // namespace

void expect_model_file(const std::string& path, ModelFile expected) {
  const ModelFile found = identify_model_file(path);
  if (found == expected) return;
  switch (found) {
    case ModelFile::exported:
      throw InputError(path + " was written by torch.export.save. Rename it to end in .pt2");
    case ModelFile::torchscript:
      throw InputError(path + " is a TorchScript file. Rename it to end in .pt");
    case ModelFile::pickle:
      throw InputError(path + " was written by torch.save, so it holds no graph and only Python " +
                       "can run it. Load it there and write a .pt2 file: " +
                       "torch.export.save(torch.export.export(model, ...), \"model.pt2\")");
    case ModelFile::unknown: break;
  }
  throw InputError(path + " is not a whole PyTorch archive: it is cut short, of an older format " +
                   "or something else. Copy it again, or save it again with PyTorch 2.14");
}

Value option_or_saved(const Host& host, const char* name, const char* saved_name) {
  return host.option(name).is_set() ? host.option(name) : host.model_config()[saved_name];
}

FileModel::FileModel(const Host& host, const ModelContext& context, const char* type)
    : WrappedModel(host, context),
      path_(model_file_path(host, context)),
      chosen_columns_(option_or_saved(host, "columns", "columns")),
      first_row_(read_rows(first_split(context), 0, 1)),
      trains_(first_split(context).name == "train"),
      evaluates_(context.splits.back().name != "train") {
  config_ = {{"model_type", type}, {"model_name_or_path", fs::absolute(path_).string()}};
  if (chosen_columns_.is_set()) config_["columns"] = Json::parse(chosen_columns_.json());
}

void FileModel::add_graph(const std::string& path) {
  caffe2::serialize::PyTorchStreamReader zip(path);
  std::vector<std::string> names = zip.getAllRecords();
  std::ranges::sort(names);
  for (const std::string& name : names) {
    const bool is_graph = name == "models/model.json";
    if (!is_graph && !name.ends_with(".py") && name != "data.pkl" && !name.starts_with("constants"))
      continue;
    const auto [bytes, size] = zip.getRecord(name);
    const std::string_view record(static_cast<const char*>(bytes.get()), size);
    checksum_.extend(is_graph ? graph_alone(record) : std::string(record));
  }
  config_["graph_checksum"] = checksum_.crc32c;
}

void FileModel::add_constant(const at::Tensor& tensor) {
  constants_.push_back(tensor);
  checksum_.extend(bytes_of(tensor.detach().contiguous()));
  config_["graph_checksum"] = checksum_.crc32c;
}

}  // namespace trainhost
