// output_dir: its lock, its checkpoint folders, and the record of how the run ended.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/manifest.hpp"

namespace trainhost {

inline constexpr const char* ending_name = "run_ending.json";
inline constexpr const char* log_name = "train.log";

/// Nothing if the checkpoint's manifest is missing or damaged.
std::optional<Manifest> readable_manifest(const fs::path& checkpoint);
/// How the run in `folder` ended; null if it has not.
Json read_ending(const fs::path& folder);

class RunFolder {
 public:
  explicit RunFolder(fs::path path) : path_(std::move(path)) {}

  /// A folder under runs/ that does not exist yet.
  static fs::path new_path();

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] fs::path checkpoint(int64_t step) const;
  /// Where a checkpoint is built before it gets its name.
  [[nodiscard]] fs::path staging() const { return path_ / ".checkpoint.partial"; }

  /// Creates the folder, refuses it if a live run has it, and finishes or undoes what a killed
  /// run left half done. The lock ends with the process.
  void claim();

  /// The steps of all folders that are or look like checkpoints, whole or not, in rising order.
  [[nodiscard]] std::vector<int64_t> checkpoint_steps() const;

  /// Gives the staging folder its name. Whatever happens, claim finds the old one or the new.
  void publish_staged(int64_t step) const;
  /// Deletes the files that the manifest lists. Anything else stays where it was.
  void remove_checkpoint(int64_t step) const;
  /// Moves a checkpoint that is in the way into set-aside/, and returns where it went.
  fs::path set_aside(int64_t step) const;  // NOLINT(modernize-use-nodiscard)

  void write_ending(Json ending) const;

 private:
  [[nodiscard]] fs::path hidden(int64_t step, const char* suffix) const;
  void empty_trash(int64_t step) const;
  void recover() const;

  fs::path path_;
  FileDescriptor lock_;
};

}  // namespace trainhost
