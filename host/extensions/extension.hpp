// What the extensions over a run's model and loop have in common.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/text.hpp"
#include "host/plugins/host_table.hpp"

namespace trainhost {

/// The base of the object behind a C table. A process has one of each at most, and the table works
/// without it: its functions then fail with `Self::absent()`.
template <class Self>
class Extension {
 public:
  Extension(const Extension&) = delete;
  Extension& operator=(const Extension&) = delete;

 protected:
  /// `serve`, with `body(Instance& caller, Self&)`.
  template <class Body>
  static trainhost_status with(const trainhost_host* host, const char* function,
                               Body&& body) noexcept {
    return serve(host, function, [&](Instance& caller) {
      if (current == nullptr) throw Self::absent();
      body(caller, static_cast<Self&>(*current));
    });
  }
  static Error absent() {
    return Error("there is no model yet. Ask from init_end on", TRAINHOST_WRONG_EVENT);
  }

 private:
  friend Self;
  Extension() { current = this; }
  ~Extension() { current = nullptr; }

  static inline Extension* current = nullptr;
};

/// Keeps values for a handler, until another handler asks for one.
template <class T>
class Lent {
 public:
  T& add(const Instance& caller, T value = {}) {
    const uint64_t call = caller.context().handler_calls;
    if (std::exchange(call_, call) != call) values_.clear();
    return values_.emplace_back(std::move(value));
  }

 private:
  std::deque<T> values_;
  uint64_t call_ = 0;
};

inline void require_event(const Instance& caller, std::string_view what,
                          std::initializer_list<uint32_t> allowed) {
  const uint32_t event = caller.context().event;
  if (std::ranges::count(allowed, event) > 0) return;
  std::vector<std::string> names;
  for (const uint32_t each : allowed) names.emplace_back(event_name(each));
  throw Error(fmt::format("{} at {} only, and this is {}", what, join(names), event_name(event)),
              TRAINHOST_WRONG_EVENT);
}

inline void require_every_rank(const Instance& caller) {
  if (caller.context().state.world_size > 1 &&
      !caller.library().has_flag(TRAINHOST_PLUGIN_EVERY_RANK)) {
    throw Error(
        "a change on rank 0 alone would make the ranks differ. Give the plugin the flag "
        "TRAINHOST_PLUGIN_EVERY_RANK");
  }
}

inline void require_rate(double rate) {
  if (!std::isfinite(rate) || rate < 0) throw Error(fmt::format("{} is no learning rate", rate));
}

/// Throws unless the caller may change a learning rate now.
inline void require_may_set_rate(const Instance& caller) {
  if (caller.context().event == TRAINHOST_EVENT_OPTIMIZER_STEP) {
    throw Error("at optimizer_step the schedule has yet to move on. Set it at step_end",
                TRAINHOST_WRONG_EVENT);
  }
  require_every_rank(caller);
}

}  // namespace trainhost
