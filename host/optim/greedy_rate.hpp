// The schedule "greedy": the rate rises while the metric improves, and falls while it does not.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "base/json.hpp"

namespace trainhost {

/// Whether `metric` beats `best` by the kwargs mode, threshold and threshold_mode.
bool is_improvement(double metric, std::optional<double> best, const Json& kwargs);

class GreedyRate {
 public:
  /// The rate to go on with after an evaluation.
  double observe(double metric, double rate, double first_rate, const Json& kwargs);

  [[nodiscard]] Json save() const;
  void restore(const Json& saved);

 private:
  [[nodiscard]] double smoothed(double metric, size_t window);

  std::deque<double> recent_;
  std::optional<double> best_;
  int64_t streak_ = 0;  ///< evaluations in a row: better ones above 0, others below
  int64_t pause_ = 0;   ///< evaluations still to pass over after a change
  int64_t falls_at_floor_ = 0;
};

}  // namespace trainhost
