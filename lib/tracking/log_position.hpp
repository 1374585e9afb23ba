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

/// Whether a plugin that starts now joins a live run, or is restarted after its process died.
inline bool starts_within_attempt(const trainhost_state& state) {
  return state.global_step > std::max<int64_t>(state.resumed_step, 0);
}

/// Reads an old log's steps in order, and tells where the records that this attempt redoes begin.
class ResumeFilter {
 public:
  explicit ResumeFilter(LogPosition last) : last_(last) {}

  /// `saved` is the position in the checkpoint, if the plugin was running when it was written.
  ResumeFilter(const trainhost_state& state, const std::optional<LogPosition>& saved) {
    if (starts_within_attempt(state)) {
      last_ = {state.global_step, INT64_MAX};
    } else if (state.resumed_step >= 0) {
      // The state of an isolated plugin that had died is older than its checkpoint.
      last_ = saved ? std::max(*saved, {state.resumed_step, 0})
                    : LogPosition{state.resumed_step, INT64_MAX};
    }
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
