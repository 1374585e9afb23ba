// The lines that say how far a run has come.
#pragma once

#include <cmath>
#include <cstdint>
#include <deque>
#include <string>

#include "plugins/callbacks/progress/format.hpp"

namespace trainhost::progress {

/// Steps a second over the last minute, or over the last 20 steps if those took longer. It counts
/// evaluations and saves, since the rest of the run will have them too.
class StepRate {
 public:
  void observe(double seconds, int64_t step);
  /// 0 until a step has been seen.
  [[nodiscard]] double rate() const;

 private:
  struct Sample {
    double seconds;
    int64_t step;
  };
  std::deque<Sample> samples_;
};

struct Task {
  std::string label;  ///< "train", "eval" or "test"
  int64_t done = 0;
  int64_t total = 0;
  double seconds = 0;  ///< since it began
  double rate = 0;     ///< 0 if not known
  double loss = NAN;
  bool has_loss = false;
  bool ended = false;
};

/// Narrower than the terminal; the least useful figures go first.
std::string bar_line(const Task& task, const Style& style);
/// The same figures without a bar, for a log.
std::string plain_line(const Task& task);

}  // namespace trainhost::progress
