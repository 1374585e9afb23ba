// What the plugins for files saved from Python share.
#pragma once

#include <string>

#include "base/manifest.hpp"
#include "lib/own_model/wrapped_model.hpp"

namespace trainhost {

enum class ModelFile : uint8_t { exported, torchscript, pickle, unknown };

/// Refuses a file of another kind, and says what to do with it.
void expect_model_file(const std::string& path, ModelFile expected);

/// An option's value, or else what a run's saved config.json has under `saved_name`.
Value option_or_saved(const Host& host, const char* name, const char* saved_name);

/// A model whose graph is in a file. Its config.json names the file, so the run's output_dir can be
/// another run's model_name_or_path. Keys that end in _name_or_path may differ at a resume, as they
/// will on another machine.
class FileModel : public WrappedModel {
 protected:
  FileModel(const Host& host, const ModelContext& context, const char* type);

  // Both extend "graph_checksum", which covers all that a checkpoint does not replace. A resumed
  // run takes another export of the same module, and no other.
  /// The graph of a .pt2 file, or the code and attributes of a TorchScript file.
  void add_graph(const std::string& path);
  void add_constant(const at::Tensor& tensor);

  std::string path_;  ///< the file that the user or a saved config.json names
  Value chosen_columns_;
  Batch first_row_;
  bool trains_;
  bool evaluates_;  ///< or predicts

 private:
  Fingerprint checksum_;
};

}  // namespace trainhost
