// What the plugins for files saved from Python share.
#pragma once

#include <string>
#include <trainhost/torch/model.hpp>

#include "base/json.hpp"
#include "base/manifest.hpp"

namespace trainhost {

enum class ModelFile : uint8_t { exported, torchscript, pickle, unknown };

/// Refuses a file of another kind, and says what to do with it.
void expect_model_file(const std::string& path, ModelFile expected);

/// The file that the user named, or the one that a run's saved config.json names.
std::string model_file_path(const Host& host, const ModelContext& context);

/// An option's value, or else what a run's saved config.json has under `saved_name`.
Value option_or_saved(const Host& host, const char* name, const char* saved_name);
Value chosen_columns(const Host& host);

/// A config.json with which the run's output_dir can be another run's model_name_or_path. Keys that
/// end in _name_or_path may differ at a resume, as they will on another machine.
Json model_file_config(const Host& host, const char* type, const std::string& path);

/// Whether the run will evaluate or predict.
bool run_evaluates(const ModelContext& context);

/// A model file's "graph_checksum": of all that a checkpoint does not replace. A resumed run takes
/// another export of the same module, and no other.
class GraphChecksum {
 public:
  /// The graph of a .pt2 file, or the code and attributes of a TorchScript file.
  void add_file(const std::string& path);
  /// A tensor that is neither a parameter nor a saved buffer.
  void add_constant(const at::Tensor& tensor);

  [[nodiscard]] uint32_t value() const { return fingerprint_.crc32c; }

 private:
  Fingerprint fingerprint_;
};

}  // namespace trainhost
