// The events that a plugin has handlers for.
#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"
#include "host/plugins/host_context.hpp"
#include "host/plugins/library.hpp"

namespace trainhost {

inline std::vector<std::string> heard_events(const Library& library) {
  std::vector<std::string> names;
  for (uint32_t type = 0; type < TRAINHOST_EVENT_COUNT; ++type) {
    if (library.handler(type) != nullptr) names.emplace_back(event_name(type));
  }
  return names;
}

/// "step_end, log", "every event" or "no event".
inline std::string heard_events_in_words(const Library& library) {
  const std::vector<std::string> names = heard_events(library);
  if (names.size() == TRAINHOST_EVENT_COUNT) return "every event";
  return names.empty() ? "no event" : join(names);
}

}  // namespace trainhost
