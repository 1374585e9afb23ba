// Where the loop stands. With the weights, optimizer and random state, it is all that resume needs.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "base/json.hpp"

namespace trainhost {

struct Progress {
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();

  int64_t global_step = 0;
  double epoch = 0;
  int64_t epoch_index = 0;
  int64_t updates_in_epoch = 0;
  bool has_started = false;          ///< eval_on_start is done
  bool is_epoch_open = false;        ///< its epoch_end is yet to come
  bool has_pending_actions = false;  ///< a signal cut an evaluation short

  int64_t samples_seen = 0;
  int64_t tokens_seen = 0;  ///< as include_num_input_tokens_seen counts them
  int64_t padded_tokens_seen = 0;
  double seconds = 0;  ///< before the last resume

  // The updates since the last loss log, and the latest of them.
  int64_t window_updates = 0;
  int64_t window_skipped = 0;
  int64_t window_loss_count = 0;
  double window_loss_sum = 0;
  /// Each measure's sum over the batches, and then their number; empty if the model has none.
  std::vector<double> window_measures;
  double grad_norm = 0;
  double learning_rate = 0;

  int64_t finite_loss_count = 0;
  double finite_loss_sum = 0;
  int64_t nonfinite_streak = 0;

  double best_metric = none;
  int64_t best_step = -1;

  double loss_scale = 65536;  ///< under fp16
  int64_t updates_at_loss_scale = 0;

  [[nodiscard]] Json to_json() const;
  static Progress from_json(const Json& saved);
};

}  // namespace trainhost
