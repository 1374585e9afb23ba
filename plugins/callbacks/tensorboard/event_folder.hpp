#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "lib/tracking/log_position.hpp"

namespace trainhost::tensorboard {

/// The folder of one TensorBoard run, in which each attempt starts a file. Other programs and other
/// runs may have files there too; those are never changed.
class EventFolder {
 public:
  /// Creates the folder.
  EventFolder(fs::path folder, const fs::path& output_dir);

  /// Truncates this run's files to the records that are kept. TensorBoard's two loaders disagree on
  /// how to hide redone steps, and scripts that read the files hide none.
  void truncate_files(ResumeFilter& filter) const;

  /// A name that sorts after every event file there, since that is the order of reading.
  [[nodiscard]] fs::path next_file(double time) const;

 private:
  [[nodiscard]] std::vector<std::string> file_names() const;

  fs::path folder_;
  std::string own_suffix_;
};

}  // namespace trainhost::tensorboard
