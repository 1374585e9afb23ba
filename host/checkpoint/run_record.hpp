// What a checkpoint or a finished run says about how it was trained.
#pragma once

#include "base/interfaces/pretrained.hpp"

namespace trainhost {

/// Of a record's "data". Format 1 sampled large files, and noted neither the held-out rows nor the
/// weights that the run began with.
inline constexpr int identity_format = 2;

struct RunRecord : TrainedModel {
  Json settings;  ///< null, like `data`, for a model that was copied away from its run
  Json data;      ///< the sizes and checksums of its inputs

  /// From a folder or from the weights file in it.
  static RunRecord read(const fs::path& weights);

  [[nodiscard]] bool has_format_1() const { return data.is_object() && !data.contains("format"); }
};

}  // namespace trainhost
