#include "host/plugins/options.hpp"

#include <algorithm>
#include <trainhost/cpp/error.hpp>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/value_types.hpp"
#include "base/wording.hpp"

namespace trainhost {
namespace {

void refuse_unknown(std::span<const trainhost_option> declared, const Json& given,
                    const std::string& owner) {
  std::vector<std::string> names;
  for (const trainhost_option& option : declared) names.emplace_back(option.name);
  for (const auto& [name, value] : given.items()) {
    if (std::ranges::count(names, name) > 0) continue;
    std::string advice = suggest(name, names);
    if (advice.empty()) advice = names.empty() ? ". It has no options" : ". It has: " + join(names);
    throw input_error("{}: unknown option \"{}\"{}", owner, name, advice);
  }
}

void remove_credentials(Json& value) {
  if (value.is_string()) value = without_credentials(value);
  if (!value.is_structured()) return;
  for (Json& item : value) remove_credentials(item);
}

}  // namespace

Json resolve_options(std::span<const trainhost_option> declared, const Json& given,
                     const std::string& owner,
                     const std::function<std::string(const std::string&)>& locate) {
  refuse_unknown(declared, given, owner);
  Json resolved = Json::object();
  for (const trainhost_option& option : declared) {
    Json value = given.contains(option.name) ? given[option.name] : Json();
    const std::string* text = untyped_text(value);
    const bool is_from_file = text == nullptr;
    if (!is_from_file) value = value_from_text(*text, option.type);
    if ((option.flags & TRAINHOST_OPTION_PATH) != 0 && value.is_string()) {
      value = expand_home(value);
      if (is_from_file && locate) value = locate(value);
    }
    if (value.is_null() && option.default_value != nullptr) {
      value = value_from_text(option.default_value, option.type);
    }
    if (value.is_null() && (option.flags & TRAINHOST_OPTION_REQUIRED) != 0) {
      throw input_error("{}: the option {} must be set. {}", owner, option.name, option.help);
    }
    if (const std::string problem = check_type(value, option.type, option.choices);
        !problem.empty()) {
      const bool shows_value =
          (option.flags & TRAINHOST_OPTION_SECRET) == 0 && value.is_primitive();
      remove_credentials(value);
      throw input_error("{}: the option {} {}{}", owner, option.name, problem,
                        shows_value ? ", not " + dump_json(value) : "");
    }
    resolved[option.name] = std::move(value);
  }
  return resolved;
}

Json public_options(std::span<const trainhost_option> declared, Json resolved) {
  for (const trainhost_option& option : declared) {
    if ((option.flags & TRAINHOST_OPTION_SECRET) != 0) {
      resolved.erase(option.name);
    } else {
      remove_credentials(resolved[option.name]);
    }
  }
  return resolved;
}

}  // namespace trainhost
