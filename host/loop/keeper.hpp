// What training leaves on disk: checkpoints, the best weights and the final model.
#pragma once

#include <optional>

#include "host/checkpoint/run_outputs.hpp"
#include "host/checkpoint/store.hpp"
#include "host/loop/run.hpp"

namespace trainhost {

/// Every rank calls each function, unless it says otherwise; rank 0 alone writes.
class Keeper {
 public:
  /// Restores the run from `checkpoint` unless that is empty. Nothing on disk changes yet.
  Keeper(Run& run, const RunOutputs& outputs, Json identity, fs::path checkpoint);

  /// The flags that were pending when the checkpoint was saved.
  [[nodiscard]] Control pending_flags() const { return pending_; }
  /// Makes output_dir this run's.
  void take_over_folder();

  /// Writes a checkpoint and fires the save event. Without `rotates`, no earlier one is deleted.
  void save(bool keep, bool rotates = true);
  /// Throws if a checkpoint being written in the background has failed. For any rank, at any time.
  void poll();
  void wait();

  /// Whether a callback keeps copies of the checkpoints, and can bring them back.
  [[nodiscard]] bool has_backup() const;
  /// Whether the final weights will be those of an earlier step.
  [[nodiscard]] bool has_best() const { return loads_best_ && run_->progress.best_step >= 0; }
  /// Writes the model into output_dir, with the best weights if the run asks for them.
  void write_final_model();
  /// The same after a failure or an interruption, if there are best weights. On this rank alone.
  void rescue_best_model() noexcept;
  /// One line on the weights that this attempt has written to output_dir; "" if it has none.
  [[nodiscard]] const std::string& kept_weights() const { return kept_weights_; }
  void write_trainer_state();
  /// Deletes what is over save_total_limit and no longer held. On this rank alone.
  void rotate(bool is_over);

 private:
  [[nodiscard]] Files companions_to_write() const;
  void keep_model();

  Run* run_;
  const RunOutputs* outputs_;
  fs::path resumed_from_;
  Json identity_;
  Control pending_;
  bool loads_best_;
  std::string kept_weights_;
  std::optional<CheckpointStore> store_;
};

}  // namespace trainhost
