// One update of the weights, in the stages between which the loop fires its events.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "host/loop/gradients.hpp"
#include "host/loop/run.hpp"

namespace trainhost {

class Update {
 public:
  explicit Update(Run& run);

  /// Reads this rank's batches for the update at the run's position.
  void begin();
  /// The forward and backward pass of the next batch. False after the last.
  bool accumulate();
  /// Forgets an update that was stopped before its last batch.
  void discard();
  /// Sums the gradients over ranks and undoes the loss scale.
  void reduce();
  /// Measures the gradients, and clips them if a plugin might look. Otherwise `apply` does.
  void clip();
  /// Steps the optimizer, unless a plugin or a non-finite number forbids it; true if it did.
  bool apply();
  /// Advances the schedule and the run's progress, and clears the gradients.
  void finish();

  /// After a failure: undoes an update that has begun and not reached the optimizer. False if the
  /// optimizer was cut short, which leaves weights of no step.
  [[nodiscard]] bool roll_back();

  /// Whether max_nonfinite_steps updates in a row have been skipped.
  [[nodiscard]] bool has_diverged() const {
    return run_->progress.nonfinite_streak >= max_nonfinite_steps_;
  }

 private:
  struct Counts {
    double targets, rows, tokens, padded_tokens;
  };

  enum class Stage : uint8_t { between_updates, before_optimizer, in_optimizer };

  /// What an update can change before it reaches the optimizer, besides the buffers.
  struct Before {
    Progress progress;
    Control control;
    Schedule::Adjustment rate;
    std::vector<NamedTensor> random_state;
  };

  void read_batches();
  void count(const Batch& batch);
  void backward(const Batch& batch);
  [[nodiscard]] double loss_scale() const { return scales_loss_ ? run_->progress.loss_scale : 1; }
  void note_finiteness(bool is_finite);
  void restore_buffers() const;

  Run* run_;
  Gradients gradients_;
  Pass pass_;
  std::function<void(const at::Tensor&)> mark_complete_;
  double max_norm_;
  int64_t max_nonfinite_steps_;
  bool is_shuffled_, counts_padding_, scales_loss_;
  uint64_t seed_;

  std::optional<ShuffledOrder> order_;  ///< of the rows, in epoch `order_epoch_`
  int64_t order_epoch_ = -1;
  std::vector<int64_t> rows_;  ///< of the batch being read
  /// Batch norm's statistics change in the forward pass, so a NaN has to be taken back out of them.
  std::vector<at::Tensor> buffers_, buffers_before_;

  Stage stage_ = Stage::between_updates;
  Before before_;

  std::vector<Batch> batches_;
  int64_t batches_done_after_ = 0;  ///< in the epoch, over all ranks
  int64_t rounds_ = 0, round_ = 0;
  Counts counts_{};
  at::Tensor loss_on_device_;
  double loss_ = 0, norm_ = 0, pending_scale_ = 1;
  bool was_applied_ = false, are_gradients_zero_ = false;
};

}  // namespace trainhost
