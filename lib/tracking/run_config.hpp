// A run's settings in the shapes that trackers take. None of them holds a secret.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <trainhost/plugin.hpp>

#include "base/json.hpp"

namespace trainhost {

Json to_json(const Value& value);

/// A numeric option; throws InputError if it is out of range.
double number_option(Host host, const char* name, double least, double most = INFINITY);

/// Whether a boolean argument is true; the host may leave it out.
bool flag_argument(Host host, const char* argument);

/// The run file's keys, without what the host adds to say how it was started.
Json run_arguments(Host host);

/// One object with the model's config and the run file's keys; a key that both have is the run
/// file's. Call it from init_end.
Json run_settings(Host host);

/// Nested objects as dotted names, such as optimizer.kwargs.lr. Lists and empty objects stay whole.
std::map<std::string, Json> flatten(const Json& object, const std::string& separator = ".");

/// For a tracker that stores only text: a string as it is, anything else as JSON.
std::string setting_text(const Json& value);

}  // namespace trainhost
