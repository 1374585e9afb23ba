#pragma once

#include <trainhost/ext/console.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <thread>
#include <trainhost/plugin.hpp>
#include <vector>

#include "plugins/callbacks/progress/bar.hpp"
#include "plugins/callbacks/progress/record.hpp"

namespace trainhost::progress {

/// Draws on a thread of its own, so that a step costs the training thread two stores.
class Display {
 public:
  /// Without a terminal, a plain line stands in for the bar at each `plain_interval`; 0 for none.
  Display(Host host, double plain_interval);
  ~Display();

  void begin_training(int64_t step, int64_t max_steps);
  void step_done(int64_t step, double loss) {
    loss_.store(loss, std::memory_order_relaxed);
    step_.store(step, std::memory_order_release);
  }
  /// On a terminal the bar stays behind as an ordinary line.
  void end_training();

  void begin_evaluation(std::string label, int64_t batch_count);
  void batch_done(int64_t count) { batches_.store(count, std::memory_order_relaxed); }
  void end_evaluation();

  /// Prints it now, unless it `may_wait` and records are coming faster than anyone can read.
  void show(Record record, bool may_wait);

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double now() const;
  [[nodiscard]] Style style() const;
  /// Standard output may go to a file while the bars are on a terminal.
  [[nodiscard]] Style stdout_style() const;
  void tick() noexcept;
  // These need mutex_.
  void update_tasks();
  void print_waiting();
  void draw();

  Host host_;
  const trainhost_console_ext& console_;
  double plain_interval_;
  bool unicode_;
  bool prints_to_terminal_;
  Clock::time_point start_ = Clock::now();

  std::atomic<int64_t> step_ = 0;
  std::atomic<double> loss_ = 0;
  std::atomic<int64_t> batches_ = 0;
  double last_record_ = -1;

  std::mutex waiting_mutex_;  // taken second, and never held while printing
  std::vector<Record> waiting_;

  std::mutex mutex_;
  std::optional<Task> training_;
  std::optional<Task> evaluation_;
  int64_t first_step_ = 0;
  double training_began_ = 0;
  double evaluation_began_ = 0;
  double last_plain_line_ = 0;
  StepRate step_rate_;
  std::string status_;

  std::jthread thread_;  // last, so that it starts when the rest is ready
};

}  // namespace trainhost::progress
