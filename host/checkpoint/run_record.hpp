// What a checkpoint or a finished run says about how it was trained.
#pragma once

#include <map>

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost {

/// Of a record's "data". Format 1 sampled large files, and noted neither the held-out rows nor the
/// weights that the run began with.
inline constexpr int identity_format = 2;

struct RunRecord {
  fs::path folder;  ///< empty for weights that no run of ours saved
  Json config;      ///< config.json
  Json settings;    ///< null, like `data`, for a model that was copied away from its run
  Json data;        ///< see data_identity

  /// From a folder or from the weights file in it.
  static RunRecord read(const fs::path& weights);

  [[nodiscard]] bool exists() const { return !folder.empty(); }
  [[nodiscard]] bool has_format_1() const { return data.is_object() && !data.contains("format"); }
  /// The data's schema, with all that is known of its "held_out".
  [[nodiscard]] Json schema() const;
};

/// Columns' and classes' names go into the weights file too, since it may be copied away alone.
std::map<std::string, std::string> schema_as_metadata(const Json& config);
/// Null if `weights` is no file with such a schema.
Json schema_in_metadata(const fs::path& weights);

/// The size and checksum of a file, or of all files in a folder; null if it is neither.
Json file_identity(const fs::path& path);
/// The same as format 1 took it: from 64 samples of a large file, and null for a folder.
Json sampled_identity(const fs::path& path);

}  // namespace trainhost
