// The run's length and intervals in steps, and what they ask for at each event.
#pragma once

#include <cstdint>

#include "host/config/settings.hpp"
#include "host/plugins/control.hpp"

namespace trainhost {

struct Plan {
  enum class Strategy : uint8_t { no, steps, epoch, best };

  int64_t rows = 0;
  int64_t batch_size = 0;
  int64_t batches_per_epoch = 0;
  int64_t batches_per_update = 0;  ///< over all ranks
  int64_t updates_per_epoch = 0;
  int64_t total_steps = 0;
  int64_t epochs = 0;
  int64_t warmup_steps = 0;
  int64_t logging_steps = 0, eval_steps = 0, save_steps = 0;
  Strategy logging = Strategy::no, evaluation = Strategy::no, saving = Strategy::no;
  bool logs_first_step = false;
  double eval_delay = 0;

  static Plan make(const Settings& settings, int64_t rows, int world_size);

  [[nodiscard]] int64_t rows_per_update() const { return batch_size * batches_per_update; }

  // Trainer's default flow. Its requests are merged with the plugins', and can be vetoed.
  [[nodiscard]] Control at_step_end(int64_t step) const;
  [[nodiscard]] Control at_epoch_end(double epoch) const;
};

}  // namespace trainhost
