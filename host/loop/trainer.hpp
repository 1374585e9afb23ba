// The training loop.
#pragma once

#include <chrono>

#include "host/loop/keeper.hpp"
#include "host/loop/update.hpp"

namespace trainhost {

struct TrainingResult {
  Ending ending;
  std::string stopped_by;  ///< the plugin, if one did
  Record metrics;
};

class Trainer {
 public:
  Trainer(Run& run, Keeper& keeper);

  /// From train_begin to train_end. It saves before it throws, for a signal or a failure.
  TrainingResult train();

 private:
  void fire(uint32_t event) { run_->events.fire(event); }
  [[nodiscard]] bool may_train() const;
  [[nodiscard]] bool has_updates_left() const;
  void begin_training();
  void run_epochs();
  void take_first_actions();
  void open_epoch();
  void close_epoch();
  bool read_stop_flags();

  void act();
  void log_loss();
  [[nodiscard]] bool evaluate_and_rank();
  void save(bool is_wanted);
  void save_last_whole_step() noexcept;
  [[nodiscard]] std::string how_to_go_on() const;
  void rescan_plugins();

  [[nodiscard]] TrainingResult conclude();
  [[nodiscard]] double seconds_trained() const;

  Run* run_;
  Keeper* keeper_;
  Progress* progress_;
  Control* control_;
  Update update_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double earlier_seconds_;
  int64_t first_step_;
  int64_t saved_step_;  ///< the last that a save was tried for
  bool is_evaluating_ = false;
  bool are_weights_final_ = false;
  bool stops_epoch_ = false;
  bool stops_training_ = false;
  bool owes_best_checkpoint_ = false;
  bool has_warned_of_no_data_ = false;
};

}  // namespace trainhost
