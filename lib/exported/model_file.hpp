// What the plugins for files saved from Python share.
#pragma once

#include <caffe2/serialize/inline_container.h>

#include <algorithm>
#include <string>
#include <trainhost/torch/loss.hpp>

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost {

enum class ModelFile : uint8_t { exported, torchscript, pickle, unknown };

inline ModelFile identify_model_file(const std::string& path) {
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

/// Refuses a file of another kind, and says what to do with it.
inline void expect_model_file(const std::string& path, ModelFile expected) {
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

/// The file that the user named, or the one that a run's saved config.json names.
inline std::string model_file_path(const Host& host, const ModelContext& context) {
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

/// An option's value, or else what a run's saved config.json has under `saved_name`.
inline Value option_or_saved(const Host& host, const char* name, const char* saved_name) {
  return host.option(name).is_set() ? host.option(name) : host.model_config()[saved_name];
}

inline Value chosen_columns(const Host& host) {
  return option_or_saved(host, "columns", "columns");
}

/// A config.json with which the run's output_dir can be another run's model_name_or_path. Keys that
/// end in _name_or_path may differ at a resume, as they will on another machine.
inline Json model_file_config(const Host& host, const char* type, const std::string& path) {
  Json config{{"model_type", type}, {"model_name_or_path", fs::absolute(path).string()}};
  if (const std::string loss = named_loss(host); !loss.empty()) config["loss"] = loss;
  if (chosen_columns(host).is_set()) config["columns"] = Json::parse(chosen_columns(host).json());
  return config;
}

/// Whether the run will evaluate or predict.
inline bool run_evaluates(const ModelContext& context) {
  return std::ranges::any_of(context.splits,
                             [](const Split& each) { return each.name != "train"; });
}

}  // namespace trainhost
