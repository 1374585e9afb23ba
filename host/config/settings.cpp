#include "host/config/settings.hpp"

#include <fmt/format.h>
#include <trainhost/plugin.h>

#include <algorithm>
#include <trainhost/cpp/error.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "host/config/typed.hpp"
#include "host/runtime/console.hpp"
#include "host/runtime/install_paths.hpp"

namespace trainhost {
namespace {

constexpr const char* command_line = "the command line";
constexpr uintmax_t max_run_file_bytes = 1 << 20;

Json default_of(const Key& key) {
  return key.default_value == nullptr ? Json() : value_from_text(key.default_value, key.type);
}

bool is_empty_text(const Json& value) {
  return value.is_string() && value.get_ref<const std::string&>().empty();
}

std::string current_spelling(std::string key) {
  std::ranges::replace(key, '-', '_');
  for (const OldSpelling& old : old_spellings) {
    if (key == old.name) return old.current;
  }
  return key;
}

/// Trainer takes a boolean for these text keys, and JSON text for an object.
Json translate_trainer_forms(const std::string& key, Json value) {
  const std::string word =
      to_lower(value.is_string() ? value.get<std::string>() : dump_json(value));
  if (key == "include_num_input_tokens_seen" && (word == "true" || word == "false")) {
    return word == "true" ? "all" : "no";
  }
  if (key == "resume_from_checkpoint" && (word == "true" || word == "false")) {
    return word == "true" ? Json("auto") : Json();
  }
  if (key == "lr_scheduler_kwargs" && value.is_string()) {
    return value_from_text(value.get<std::string>(), TRAINHOST_TYPE_OBJECT);
  }
  if (key == "model" && value.is_string() && !word.starts_with('{')) return {{"type", value}};
  if (key == "optimizer" && value.is_string() && !word.starts_with('{')) return {{"name", value}};
  return value;
}

bool is_harmless(const ForeignKey& key, const Json& value) {
  const std::string word = value.is_string() ? to_lower(value.get<std::string>()) : "";
  if (value.empty() || value == false || value == 0 || is_empty_text(value)) return true;
  if (word == "false" || word == "no" || word == "none") return true;
  if (key.harmless_value == nullptr) return false;
  const Json harmless = Json::parse(key.harmless_value);
  if (!harmless.is_object() || !value.is_object())
    return value == harmless || Json::array({value}) == harmless;
  Json merged = harmless;
  merged.update(value);
  return merged == harmless;
}

std::string check_range(const Key& key, const Json& value) {
  if (!value.is_number()) return "";
  if (value.get<double>() < key.minimum) return fmt::format("must be at least {}", key.minimum);
  if (value.get<double>() > key.maximum) return fmt::format("must be at most {}", key.maximum);
  return "";
}

}  // namespace

Settings Settings::load_without_checks(const CommandLine& line) {
  Settings settings;
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) settings.values_[key.name] = default_of(key);
  }
  if (!line.run_file.empty()) {
    settings.read_file(line.run_file);
  } else if (fs::exists("trainhost.json")) {
    settings.read_file("trainhost.json");
  }
  for (const auto& [name, text] : line.keys) {
    const Key* key = find_key(current_spelling(name));
    const uint32_t type = key == nullptr ? uint32_t{TRAINHOST_TYPE_NULL} : key->type;
    settings.give(name, value_from_text(text, type), command_line);
  }
  std::vector<std::string>& problems = settings.problems_;
  problems.insert(problems.end(), line.unknown_flags.begin(), line.unknown_flags.end());
  if (problems.size() > 1)
    problems.insert(problems.begin(), fmt::format("{} settings need mending:", problems.size()));
  if (!problems.empty()) throw InputError(join(problems, "\n  "));
  console::configure(settings.text("log_level"), !settings.flag("disable_tqdm"));
  return settings;
}

Settings Settings::load(const CommandLine& line) {
  Settings settings = load_without_checks(line);
  constexpr const char* sources[] = {"model",      "model_name_or_path", "config_name",
                                     "train_file", "validation_file",    "test_file"};
  if (std::ranges::none_of(sources, [&](const char* key) { return settings.is_set(key); })) {
    settings.use_bundled_example();
  }
  for (const std::string& assignment : line.assignments) settings.assign_option(assignment);
  if (!settings.inert_keys_.empty()) {
    console::info("These keys make no difference in trainhost: " + join(settings.inert_keys_));
  }
  resolve_dependent_keys(settings);
  return settings;
}

void Settings::read_file(const fs::path& path) {
  const MappedFile file(path);
  if (file.bytes().size() > max_run_file_bytes) {
    throw InputError(path.string() +
                     " is larger than the 1 MiB that a run file may have. Name "
                     "data files with --train_file");
  }
  const std::string text = decode_text(file.bytes(), path.string());
  const Json run = parse_json(text, path.string());
  if (!run.is_object()) {
    throw InputError(path.string() + " must hold one JSON object, such as {\"max_steps\": 100}");
  }
  run_file_ = path;
  for (const auto& [key, value] : run.items()) {
    const std::string_view before = std::string_view(text).substr(0, text.find('"' + key + '"'));
    const std::string place =
        fmt::format("{}, line {}", path.string(), std::ranges::count(before, '\n') + 1);
    if (origins_.contains(current_spelling(key))) {
      problems_.push_back(fmt::format("{}: {} is given twice, in two spellings. Keep one of them",
                                      place, current_spelling(key)));
    }
    give(key, value, place);
  }
}

void Settings::use_bundled_example() {
  console::info(
      "No model or data was given, so this trains the bundled example: handwritten digits");
  const fs::path file = bundled_examples_dir() / "digits.json";
  Json example = read_json_file(file);
  example["train_file"] = (file.parent_path() / example["train_file"].get<std::string>()).string();
  if (origins_.contains("eval_strategy") && text("eval_strategy") == "no") {
    for (const char* key : {"plugins", "load_best_model_at_end", "metric_for_best_model"}) {
      example.erase(key);
    }
  }
  // An interval given without its strategy means what it does in any other run.
  for (const std::string action : {"logging", "eval", "save"}) {
    if (origins_.contains(action + "_steps")) example[action + "_strategy"] = "steps";
  }
  for (auto& [key, value] : example.items()) {
    if (!origins_.contains(key)) {
      values_[key] = value;
    } else if (key == "plugins" && is_set(key)) {
      for (const auto& [name, options] : value.items()) {
        Json& given = values_[key][name];
        if (given.is_object()) options.update(given);
        if (given.is_object() || given.is_null()) given = options;
      }
    }
  }
}

void Settings::give(std::string key, Json value, const std::string& origin) {
  key = current_spelling(key);
  if (value.is_string()) console::hide_credentials_of(value.get<std::string>());
  try {
    if (const Key* known = find_key(key)) {
      origins_[key] = origin;
      give_known(*known, std::move(value));
    } else {
      give_foreign(key, value, origin);
    }
  } catch (const InputError& error) {
    problems_.emplace_back(error.what());
  }
}

void Settings::give_known(const Key& known, Json value) {
  value = translate_trainer_forms(known.name, std::move(value));
  std::string problem = check_type(value, known.type, known.choices);
  if (problem.empty()) problem = check_range(known, value);
  if (!problem.empty()) {
    // An object may hold a plugin's secret.
    const bool shows_value = known.type != TRAINHOST_TYPE_OBJECT && value.is_primitive();
    refuse(known.name, problem + (shows_value ? ", not " + dump_json(value) : ""));
  }
  if ((known.traits & (input_path | output_path)) != 0 && value.is_string()) {
    const std::string path = value;
    if ((known.traits & output_path) != 0 && path.find("://") != std::string::npos)
      refuse(
          known.name,
          "is a URL, and must be a local folder. The uploader plugin copies checkpoints elsewhere");
    const bool may_lie_beside =
        (known.traits & input_path) != 0 && origin(known.name) != command_line;
    value = may_lie_beside ? locate(path) : expand_home(path);
  }
  if (value.is_null() || is_empty_text(value)) value = default_of(known);
  values_[known.name] = std::move(value);
}

void Settings::give_foreign(const std::string& key, const Json& value, const std::string& origin) {
  const ForeignKey* foreign = find_foreign_key(key);
  if (foreign == nullptr) {
    std::vector<std::string> names;
    for (const auto& [name, unused] : values_.items()) names.push_back(name);
    const std::string nearest = suggest(key, names);
    throw InputError(fmt::format("{}: unknown key \"{}\"{}", origin, key,
                                 nearest.empty() ? ". trainhost --help lists the keys" : nearest));
  }
  if (foreign->advice != nullptr && !is_harmless(*foreign, value)) {
    throw InputError(fmt::format("{}: {} is not supported: {}", origin, key, foreign->advice));
  }
  inert_keys_.push_back(key);
}

void Settings::assign_option(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  const size_t dot = assignment.find('.');
  if (equals == std::string::npos || dot == 0 || dot >= equals - 1 || equals == 0) {
    throw InputError("--set takes PLUGIN.OPTION=VALUE, such as early_stopping.patience=3");
  }
  const std::string owner = assignment.substr(0, dot);
  const std::string option = assignment.substr(dot + 1, equals - dot - 1);
  const std::string text = assignment.substr(equals + 1);
  if (owner == "model" || owner == "data") {
    values_[owner][option] = option == "type" ? Json(text) : typed_later(text);
  } else if (owner == "optimizer") {
    assign_optimizer_option(option.starts_with("kwargs.") ? option.substr(7) : option, text);
  }
  // Other plugins' assignments are the roster's, which knows what is loaded.
}

void Settings::assign_optimizer_option(const std::string& option, const std::string& text) {
  Json& optimizer = values_["optimizer"];
  if (option == "name") {
    optimizer[option] = text;
    return;
  }
  Json& kwargs = optimizer["kwargs"];
  if (!kwargs.is_null() && !kwargs.is_object())
    refuse("optimizer", "must have an object as its kwargs");
  const bool is_for_the_host = option == "lr" || option == "weight_decay";
  kwargs[option] =
      is_for_the_host ? value_from_text(text, TRAINHOST_TYPE_FLOAT) : typed_later(text);
}

std::string Settings::text(const std::string& key) const {
  return is_set(key) ? (*this)[key].get<std::string>() : "";
}

bool Settings::was_changed(const std::string& key) const {
  return origins_.contains(key) && (*this)[key] != default_of(*find_key(key));
}

std::string Settings::origin(const std::string& key) const {
  const auto found = origins_.find(key);
  return found == origins_.end() ? "" : found->second;
}

void Settings::refuse(const std::string& key, const std::string& problem) const {
  const std::string place = origin(key);
  throw InputError(fmt::format("{}{}{} {}", place, place.empty() ? "" : ": ", key, problem));
}

std::string Settings::locate(const std::string& path) const {
  std::error_code unreadable;
  const std::string expanded = expand_home(path);
  const fs::path beside = run_file_.parent_path() / expanded;
  return !path.empty() && path != "auto" && fs::exists(beside, unreadable) ? beside.string()
                                                                           : expanded;
}

Json Settings::without_plugin_options() const {
  Json values = values_;
  values["plugins"] = nullptr;
  for (const char* key : {"model", "data", "optimizer"}) values[key] = nullptr;
  // A URL may carry a password or a signature.
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) {
      if ((key.traits & input_path) != 0 && is_set(key.name))
        values[key.name] = without_credentials(text(key.name));
    }
  }
  return values;
}

}  // namespace trainhost
