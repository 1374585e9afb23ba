#include "plugins/sources/sharding_configs/entries.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"

namespace trainhost::sharding {

bool matches_any(std::string_view patterns, const std::string& name) {
  return std::ranges::any_of(split(patterns, " "), [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

std::string word_of(const Json& value) {
  return to_lower(value.is_string() ? value.get<std::string>() : dump_json(value));
}

Entries::Entries(const Setting& key) : key_(key) {
  if (!key.is_set()) return;
  const std::string text = key.text();
  const bool is_inline = text.starts_with('{');
  if (!is_inline && !fs::is_regular_file(text)) key.refuse("names {}, which is no file", text);
  origin_ = is_inline ? key.at_origin(key.name) : text;
  const Json config = parse_json(is_inline ? text : decode_text(read_file(text), text), origin_);
  if (!config.is_object()) throw InputError(origin_ + " must hold one JSON object");
  add("", config);
}

Json Entries::take(const std::string& name) {
  const auto entry = entries_.extract(name);
  if (!entry || entry.mapped() == "auto") return nullptr;
  const Json& value = entry.mapped();
  const Json number =
      value.is_string() ? value_from_text(value.get<std::string>(), TRAINHOST_TYPE_FLOAT) : Json();
  return number.is_number() ? number : value;
}

void Entries::set(Setting& setting, const std::string& name, Json value) const {
  if (value.is_null()) return;
  std::string problem = check_type(value, setting.type, setting.choices.c_str());
  if (problem.empty() && value.is_number() && (value < setting.minimum || value > setting.maximum))
    problem = "is out of range";
  if (!problem.empty()) throw input_error("{}: {} {}", origin_, name, problem);
  if (setting.was_given() && setting.json() != value) {
    setting.refuse("is {}, and {} in {} makes it {}. Keep one of them", dump_json(setting.json()),
                   name, origin_, dump_json(value));
  }
  setting.set(std::move(value));
  if (!setting.was_given()) setting.origin = origin_;
}

void Entries::refuse(const std::string& what, const char* advice) const {
  throw input_error("{}: trainhost has no counterpart of {}. {}", origin_, what, advice);
}

void Entries::finish(const Host& host, std::string_view tuning) const {
  std::vector<std::string> ignored, refused;
  for (const auto& [name, value] : entries_) {
    if (matches_any("false none null 0 auto", word_of(value))) continue;
    (matches_any(tuning, name) ? ignored : refused).push_back(name);
  }
  if (!refused.empty()) refuse(join(refused));
  if (!ignored.empty())
    host.info(fmt::format("These entries of {} make no difference in trainhost: {}", key_.name,
                          join(ignored)));
}

void Entries::add(const std::string& prefix, const Json& object) {
  for (const auto& [spelled, value] : object.items()) {
    const std::string name = prefix + spelled.substr(spelled.starts_with("fsdp_") ? 5 : 0);
    if (!value.is_object()) {
      entries_[name] = value;
    } else if (value.contains("enabled") && value["enabled"] == false) {
      entries_[name + ".enabled"] = false;
    } else if (!value.contains("device") || value["device"] != "none") {
      add(name + ".", value);
    }
  }
}

}  // namespace trainhost::sharding
