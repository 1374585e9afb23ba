#include "lib/tracking/run_config.hpp"

#include <fmt/format.h>

#include "base/errors.hpp"

namespace trainhost {

Json to_json(const Value& value) { return parse_json(value.json(), "the host's settings"); }

double number_option(Host host, const char* name, double least, double most) {
  const double value = host.option(name).number();
  if (value >= least && value <= most) return value;
  throw input_error("{} is {}; give a number from {} {}", name, value, least,
                    most >= 1e15 ? "up" : fmt::format("to {}", most));
}

bool flag_argument(Host host, const char* argument) {
  return host.argument(argument).is_set() && host.argument(argument).boolean();
}

Json run_arguments(Host host) {
  Json arguments = to_json(host.arguments());
  for (const char* name : {"flush_only", "dry_run"}) arguments.erase(name);
  return arguments;
}

Json run_settings(Host host) {
  Json settings = to_json(host.model_config());
  if (!settings.is_object()) settings = Json::object();
  settings.update(run_arguments(host));
  return settings;
}

std::map<std::string, Json> flatten(const Json& object, const std::string& separator) {
  std::map<std::string, Json> flat;
  for (const auto& [key, value] : object.items()) {
    if (value.is_object() && !value.empty()) {
      for (const auto& [name, leaf] : flatten(value, separator))
        flat[key + separator + name] = leaf;
    } else {
      flat[key] = value;
    }
  }
  return flat;
}

std::string setting_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

}  // namespace trainhost
