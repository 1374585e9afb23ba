// Which records of a log are kept when a run resumes.
#pragma once

#include <cstdint>
#include <optional>
#include <trainhost/plugin.hpp>

#include "base/json.hpp"

namespace trainhost {

/// A place in a log. A step alone would not do: a checkpoint can fall between two of its records.
struct LogPosition {
  int64_t step = -1;
  int64_t records_at_step = 0;

  void count(int64_t record_step) {
    records_at_step = record_step == step ? records_at_step + 1 : 1;
    step = record_step;
  }
  auto operator<=>(const LogPosition&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogPosition, step, records_at_step)

/// Reads an old log's steps in order, and tells where the records that this attempt redoes begin.
class ResumeFilter {
 public:
  explicit ResumeFilter(LogPosition last) : last_(last) {}

  /// `saved` is the position in the checkpoint, if the plugin was running when it was written.
  ResumeFilter(const trainhost_state& state, const std::optional<LogPosition>& saved) {
    // A plugin that joins a live run finds it past step 0, resumed or not.
    const int64_t step = std::max(state.global_step, state.resumed_step);
    if (step > 0 || state.resumed_step == 0) last_ = saved.value_or(LogPosition{step, INT64_MAX});
  }

  /// False for the first record that is redone, and for every one after it.
  bool keep(int64_t step) {
    LogPosition next = reached_;
    next.count(step);
    ended_ = ended_ || next > last_;
    if (!ended_) reached_ = next;
    return !ended_;
  }

  /// The position after the records that were kept.
  [[nodiscard]] LogPosition reached() const { return reached_; }

 private:
  LogPosition last_;
  LogPosition reached_;
  bool ended_ = false;
};

}  // namespace trainhost
