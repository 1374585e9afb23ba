#pragma once

#include <trainhost/ext/console.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <thread>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"
#include "lib/http/sleep.hpp"
#include "plugins/callbacks/progress/bar.hpp"
#include "plugins/callbacks/progress/record.hpp"

namespace trainhost::progress {

inline constexpr std::chrono::milliseconds redraw_interval{100};
inline constexpr double unreadably_fast_seconds = 0.02;
inline constexpr size_t max_waiting_records = 10'000;

/// With no locale at all, as in most containers, the terminal still takes UTF-8.
inline bool locale_is_unicode() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = to_lower(environment(variable));
    if (!locale.empty()) return locale.find("utf") != std::string::npos;
  }
  return true;
}

/// Draws on a thread of its own, so that a step costs the training thread two stores.
class Display {
 public:
  /// Without a terminal, a plain line stands in for the bar at each `plain_interval`; 0 for none.
  Display(Host host, double plain_interval)
      : host_(host),
        console_(host.extension<trainhost_console_ext>(TRAINHOST_EXT_CONSOLE)),
        plain_interval_(plain_interval),
        unicode_(locale_is_unicode()),
        prints_to_terminal_(::isatty(STDOUT_FILENO) != 0),
        thread_([this](const std::stop_token& stop) {
          while (http::sleep_for(redraw_interval, stop)) tick();
        }) {}

  ~Display() {
    thread_ = {};  // stops and joins it
    training_.reset();
    evaluation_.reset();
    tick();
  }

  void begin_training(int64_t step, int64_t max_steps) {
    const std::lock_guard lock(mutex_);
    step_ = first_step_ = step;
    training_ = Task{.label = "train", .total = max_steps};
    training_began_ = now();
    update_tasks();
    draw();
  }

  void step_done(int64_t step, double loss) {
    loss_.store(loss, std::memory_order_relaxed);
    step_.store(step, std::memory_order_release);
  }

  /// On a terminal the bar stays behind as an ordinary line.
  void end_training() {
    const std::lock_guard lock(mutex_);
    if (!training_) return;
    print_waiting();
    update_tasks();
    Task task = *std::exchange(training_, std::nullopt);
    task.ended = true;
    task.rate = (task.done - first_step_) / task.seconds;
    draw();
    if (const Style current = stdout_style(); current.width > 0) {
      console_.print(host_.raw(), bar_line(task, current).c_str());
    }
  }

  void begin_evaluation(std::string label, int64_t batch_count) {
    const std::lock_guard lock(mutex_);
    batches_ = 0;
    evaluation_ = Task{.label = std::move(label), .total = batch_count};
    evaluation_began_ = now();
  }

  void batch_done(int64_t count) { batches_.store(count, std::memory_order_relaxed); }

  void end_evaluation() {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(evaluation_, std::nullopt)) return;
    update_tasks();
    draw();
  }

  /// Prints it now, unless it `may_wait` and records are coming faster than anyone can read.
  void show(Record record, bool may_wait) {
    const double previous = std::exchange(last_record_, now());
    {
      const std::lock_guard lock(waiting_mutex_);
      waiting_.push_back(std::move(record));
      const bool is_flood = last_record_ - previous < unreadably_fast_seconds;
      if (may_wait && is_flood && waiting_.size() < max_waiting_records) return;
    }
    const std::lock_guard lock(mutex_);
    print_waiting();
  }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  [[nodiscard]] Style style() const {
    const size_t width = console_.width(host_.raw());
    return {width, width > 0 && console_.has_color(host_.raw()) != 0, unicode_};
  }

  /// Standard output may go to a file while the bars are on a terminal.
  [[nodiscard]] Style stdout_style() const { return prints_to_terminal_ ? style() : Style{}; }

  void tick() noexcept {
    try {
      const std::lock_guard lock(mutex_);
      print_waiting();
      update_tasks();
      draw();
    } catch (const std::exception& error) {
      host_.raw()->log(host_.raw(), TRAINHOST_LEVEL_WARNING, error.what());
    }
  }

  // These three need mutex_.
  void update_tasks() {
    const double time = now();
    if (training_) {
      training_->done = step_.load(std::memory_order_acquire);
      training_->seconds = time - training_began_;
      training_->loss = loss_.load(std::memory_order_relaxed);
      training_->has_loss = training_->done > first_step_;
      step_rate_.observe(time, training_->done);
      training_->rate = step_rate_.rate();
    }
    if (evaluation_) {
      evaluation_->done = batches_.load(std::memory_order_relaxed);
      evaluation_->seconds = time - evaluation_began_;
      evaluation_->rate = evaluation_->done / evaluation_->seconds;
    }
  }

  void print_waiting() {
    std::vector<Record> records;
    {
      const std::lock_guard lock(waiting_mutex_);
      records.swap(waiting_);
    }
    if (records.empty()) return;
    const Style current = stdout_style();
    std::string lines;
    for (const Record& record : records) {
      const std::string text = record.text(current);
      if (!text.empty()) lines.append(lines.empty() ? "" : "\n").append(text);
    }
    if (!lines.empty()) console_.print(host_.raw(), lines.c_str());
  }

  void draw() {
    const Style current = style();
    if (current.width == 0) {
      const std::optional<Task>& task = evaluation_ ? evaluation_ : training_;
      if (task && plain_interval_ > 0 && now() - last_plain_line_ >= plain_interval_) {
        console_.print(host_.raw(), plain_line(*task).c_str());
        last_plain_line_ = now();
      }
      return;
    }
    std::vector<std::string> lines;
    if (training_) lines.push_back(bar_line(*training_, current));
    // A bar for an evaluation that is over in a blink would only flicker.
    if (evaluation_ && evaluation_->seconds > 0.1) lines.push_back(bar_line(*evaluation_, current));
    if (std::string status = join(lines, "\n"); status != status_) {
      status_ = std::move(status);
      console_.set_status(host_.raw(), status_.c_str());
    }
  }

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
