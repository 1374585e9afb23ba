// The model's files, as from_pretrained has them: loading the weights, and the export.
#pragma once

#include "base/interfaces/pretrained.hpp"
#include "base/output_file.hpp"
#include "host/model/network.hpp"

namespace trainhost {

class ModelFiles {
 public:
  /// `data_schema` is saved in the config, unless it is null.
  ModelFiles(const Network& network, const Pretrained& pretrained, const ModelSource& source,
             const Json& data_schema);

  /// What is saved as config.json.
  [[nodiscard]] const Json& config() const { return config_; }

  /// From a weights file or a folder. All of the model's weights must be there.
  void load(const fs::path& place) const;

  /// The weights come last. Without `copies`, they must keep their values until they are written.
  [[nodiscard]] std::vector<OutputFile> export_files(bool for_checkpoint, bool copies) const;

 private:
  const Network& network_;
  const Pretrained& pretrained_;
  std::pair<int64_t, int64_t> grown_rows_;
  Json config_;
};

}  // namespace trainhost
