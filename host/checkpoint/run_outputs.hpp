// The model and the results at the top of output_dir, and the one run that they belong to.
#pragma once

#include <string>
#include <vector>

#include "base/interfaces/pretrained.hpp"
#include "host/checkpoint/run_folder.hpp"
#include "host/config/settings.hpp"

namespace trainhost {

/// The refusals throw an InputError and change nothing. Rank 0 alone uses it.
class RunOutputs {
 public:
  RunOutputs(const Settings& settings, const RunFolder& folder, const Pretrained& pretrained)
      : settings_(&settings), folder_(&folder), pretrained_(&pretrained) {}

  /// Refuses a run that would replace or delete a file that it reads.
  void protect_inputs() const;
  /// Refuses to train into a folder with another run's work, unless overwrite_output_dir is set.
  /// `run_id` is of the checkpoint to go on from; "" for a fresh start.
  void protect_other_runs(const std::string& run_id) const;
  /// Refuses to put results beside a model other than `weights`, which they come from.
  void protect_results(const fs::path& weights) const;
  /// Refuses files that are no run's, and that the model's export would write over.
  void protect_stray_files(const Json& config) const;

  /// Makes the folder this run's. An earlier model and its results go to set-aside/: for good, or
  /// into replaced/ if the run overwrites them or trains on from them. A fresh run's step is -1.
  void take_over(const std::string& run_id, int64_t resumed_step) const;
  /// Deletes replaced/, once the run has finished.
  void drop_replaced() const;

 private:
  [[nodiscard]] std::vector<std::string> names(std::vector<std::string> companions) const;
  [[nodiscard]] std::vector<std::string> present() const;
  [[nodiscard]] std::string owner() const;
  [[nodiscard]] bool is_unfinished() const;
  [[nodiscard]] fs::path replaced() const { return folder_->path() / "set-aside/replaced"; }
  [[nodiscard]] fs::path next_set_aside_folder() const;
  void move_outputs(const fs::path& place, const char* how_long) const;
  void refuse_inputs_in(const fs::path& path, const std::string& what_happens) const;

  const Settings* settings_;
  const RunFolder* folder_;
  const Pretrained* pretrained_;
};

}  // namespace trainhost
