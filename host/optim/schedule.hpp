// The learning rate of each update, by transformers' rules.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/json.hpp"
#include "host/optim/greedy_rate.hpp"

namespace trainhost {

struct ScheduleShape {
  std::string type;
  Json kwargs;
  double peak_rate = 0;
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;
  bool greater_is_better = false;  ///< for the schedules that follow a metric
};

class Schedule {
 public:
  /// What set_rate has done.
  struct Adjustment {
    double scale = 1;
    std::optional<double> rate_for_one_update;  ///< no scale can raise a rate of 0
  };

  /// Throws an InputError for bad kwargs; `owner` opens its message.
  Schedule(ScheduleShape shape, const std::string& owner);

  /// Of the coming update.
  [[nodiscard]] double rate() const;
  void advance();
  /// The rest of the schedule is rescaled to match.
  void set_rate(double rate);
  /// Throws if set_rate would raise a peak that is still to come, as it can by far in a warm-up.
  void require_no_higher_peak(double rate) const;
  [[nodiscard]] const Adjustment& adjustment() const { return adjustment_; }
  void set_adjustment(const Adjustment& adjustment) { adjustment_ = adjustment; }
  /// Only reduce_lr_on_plateau and greedy listen.
  void observe(double metric);

  [[nodiscard]] Json save() const;
  void restore(const Json& saved);

 private:
  ScheduleShape shape_;
  std::function<double(double step)> factor_;
  int64_t step_ = 0;
  Adjustment adjustment_;
  GreedyRate greedy_;
  std::optional<double> plateau_best_;
  int64_t plateau_bad_evaluations_ = 0;
  int64_t plateau_cooldown_ = 0;
};

}  // namespace trainhost
