// The lines that say how far a run has come.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "plugins/callbacks/progress/format.hpp"

namespace trainhost::progress {

/// Steps a second over the last minute, or over the last 20 steps if those took longer. It counts
/// evaluations and saves, since the rest of the run will have them too.
class StepRate {
 public:
  void observe(double seconds, int64_t step) {
    if (!samples_.empty() && samples_.back().step == step) return;
    samples_.push_back({seconds, step});
    while (samples_.size() > 20 && seconds - samples_.front().seconds > 60) samples_.pop_front();
  }

  /// 0 until a step has been seen.
  [[nodiscard]] double rate() const {
    if (samples_.size() < 2) return 0;
    const double seconds = samples_.back().seconds - samples_.front().seconds;
    return seconds > 0 ? (samples_.back().step - samples_.front().step) / seconds : 0;
  }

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

inline constexpr size_t shortest_bar = 10;
inline constexpr size_t longest_bar = 40;
// Wide enough for the usual figures, so that the bar keeps its length while they change.
inline constexpr size_t room_for_figures = 54;

inline double fraction(const Task& task) {
  return std::clamp(static_cast<double>(task.done) / std::max<int64_t>(task.total, 1), 0.0, 1.0);
}

inline int64_t percent(const Task& task) {
  return task.done * 100 / std::max<int64_t>(task.total, 1);
}

inline std::string repeat(std::string_view piece, size_t times) {
  std::string text;
  while (times-- > 0) text += piece;
  return text;
}

inline std::string draw_bar(const Task& task, size_t length, const Style& style) {
  const auto halves = static_cast<size_t>(fraction(task) * 2 * length);
  std::string done = repeat(style.unicode ? "━" : "=", halves / 2);
  if (halves % 2 == 1) done += style.unicode ? "╸" : ">";
  const std::string rest = repeat(style.unicode ? "─" : ".", length - (halves + 1) / 2);
  return (task.label == "train" ? style.green(done) : style.cyan(done)) + style.dim(rest);
}

/// The most useful first.
inline std::vector<std::string> figures(const Task& task, const Style& style) {
  std::vector<std::string> parts;
  if (task.ended) {
    parts.push_back(style.dim("in ") + format_duration(task.seconds));
  } else if (task.rate > 0) {
    parts.push_back(format_duration((task.total - task.done) / task.rate) + style.dim(" left"));
  }
  if (task.has_loss) {
    const std::string loss = format_number(task.loss);
    parts.push_back(style.dim("loss ") + (std::isfinite(task.loss) ? loss : style.red(loss)));
  }
  if (task.label == "train" && task.rate > 0) {
    const std::string rate = format_rate(task.rate);
    parts.push_back(rate.substr(0, rate.find(' ')) + style.dim(rate.substr(rate.find(' '))));
  }
  if (!task.ended) parts.push_back(format_duration(task.seconds) + style.dim(" elapsed"));
  return parts;
}

/// Narrower than the terminal; the least useful figures go first.
inline std::string bar_line(const Task& task, const Style& style) {
  // Some terminals wrap when the last column is written.
  const size_t room = style.width - 1;
  const std::string total = std::to_string(task.total);
  const std::string count = fmt::format("{:>{}}/{}", task.done, total.size(), total);
  const std::string head = style.bold(fmt::format("{:<5} {:>3}%", task.label, percent(task)));
  if (columns(head) + shortest_bar + count.size() + 2 > room) {
    return fmt::format("{} {}", task.label, count).substr(0, room);
  }
  const size_t length = std::clamp(room - std::min(room, columns(head) + room_for_figures + 1),
                                   shortest_bar, longest_bar);
  std::string line = fmt::format("{} {} {}", head, draw_bar(task, length, style), count);
  if (columns(line) > room) return fmt::format("{} {}", head, count);
  for (const std::string& figure : figures(task, style)) {
    if (columns(line) + 2 + columns(figure) > room) break;
    line += "  " + figure;
  }
  return line;
}

/// The same figures without a bar, for a log.
inline std::string plain_line(const Task& task) {
  return fmt::format("{} {}%  {}/{}  {}", task.label, percent(task), task.done, task.total,
                     join(figures(task, Style{}), "  "));
}

}  // namespace trainhost::progress
