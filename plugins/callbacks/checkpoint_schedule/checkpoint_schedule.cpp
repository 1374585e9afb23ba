// Asks for checkpoints that save_steps cannot express: at changing intervals, at listed steps, or
// by the clock.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/errors.hpp"

namespace trainhost {
namespace {

using Clock = std::chrono::steady_clock;
using Minutes = std::chrono::duration<double, std::ratio<60>>;

struct Frequency {
  int64_t every;
  int64_t until;
};

std::vector<Frequency> read_frequencies(const Value& option) {
  std::vector<Frequency> frequencies;
  for (const Value& item : option.items()) {
    const auto refuse = [&](const std::string& cause) {
      throw input_error(
          "frequencies[{}] is {}: {}. Write [[every, until], ...], such as [[10, 100], [500, "
          "5000]]",
          frequencies.size(), item.json(), cause);
    };
    if (item.type() != TRAINHOST_TYPE_LIST || item.items().size() != 2) refuse("not a pair");
    const Frequency next{item.items()[0].integer(), item.items()[1].integer()};
    if (next.every < 1 || next.until < 1) refuse("both numbers must be 1 or more");
    if (!frequencies.empty() && next.until <= frequencies.back().until) {
      refuse(fmt::format("until must rise, and the one before is {}", frequencies.back().until));
    }
    frequencies.push_back(next);
  }
  return frequencies;
}

std::set<int64_t> read_steps(const Value& option) {
  std::set<int64_t> steps;
  for (const Value& item : option.items()) {
    if (item.integer() < 0) throw InputError("steps must be 0 or more, not " + item.json());
    steps.insert(item.integer());
  }
  return steps;
}

class CheckpointSchedule {
 public:
  explicit CheckpointSchedule(Host host)
      : host_(host),
        frequencies_(read_frequencies(host.option("frequencies"))),
        steps_(read_steps(host.option("steps"))),
        request_(TRAINHOST_SAVE | (host.option("keep").boolean() ? TRAINHOST_KEEP_CHECKPOINT : 0)) {
    if (const Value minutes = host.option("every_minutes"); minutes.is_set()) {
      if (minutes.number() <= 0) {
        throw InputError("every_minutes must be more than 0, not " + minutes.json());
      }
      period_ = Minutes(minutes.number());
    }
    if (frequencies_.empty() && steps_.empty() && !period_) {
      throw InputError("it has nothing to schedule. Set frequencies, steps or every_minutes");
    }
  }

  void on_train_begin(Event& event) {
    const trainhost_state& state = event.state();
    if (const auto late = steps_.upper_bound(state.max_steps); late != steps_.end()) {
      host_.warn(
          fmt::format("steps lists {}, but the run ends at step {}", *late, state.max_steps));
    }
    if (state.global_step == 0 && state.resumed_step < 0 && steps_.contains(0)) {
      event.request(request_);
    }
    last_request_ = Clock::now();
  }

  void on_step_end(Event& event) {
    if (is_scheduled(event.step()) || (period_ && Clock::now() - last_request_ >= *period_)) {
      event.request(request_);
      last_request_ = Clock::now();
    }
  }

 private:
  [[nodiscard]] bool is_scheduled(int64_t step) const {
    if (steps_.contains(step)) return true;
    if (frequencies_.empty()) return false;
    // The last interval also holds beyond its `until`.
    const auto current = std::find_if(frequencies_.begin(), frequencies_.end() - 1,
                                      [&](const Frequency& each) { return step <= each.until; });
    return step % current->every == 0;
  }

  Host host_;
  std::vector<Frequency> frequencies_;
  std::set<int64_t> steps_;
  uint32_t request_;
  std::optional<Minutes> period_;
  Clock::time_point last_request_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::CheckpointSchedule,
    {.id = "checkpoint_schedule",
     .version = TRAINHOST_VERSION,
     .description = "Saves checkpoints at changing intervals, at listed steps or by the clock",
     .options = {
         trainhost::option("frequencies", TRAINHOST_TYPE_LIST, nullptr,
                           "[[every, until], ...]: save at multiples of `every` up to step "
                           "`until`. The last interval goes on to the end"),
         trainhost::option("steps", TRAINHOST_TYPE_LIST, nullptr,
                           "Save at these steps; 0 saves before the first update"),
         trainhost::option("every_minutes", TRAINHOST_TYPE_FLOAT, nullptr,
                           "Save when this long has passed since this schedule's last save"),
         trainhost::option("keep", TRAINHOST_TYPE_BOOL, "false",
                           "Exempt this schedule's checkpoints from save_total_limit"),
     }})
