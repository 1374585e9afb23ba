#include "host/config/load_settings.hpp"

#include <algorithm>

#include "base/console.hpp"
#include "base/logging.hpp"
#include "base/text.hpp"
#include "base/yaml.hpp"

namespace trainhost {
namespace {

constexpr const char* command_line = "the command line";
constexpr uintmax_t max_run_file_bytes = 1 << 20;

bool is_empty_text(const Json& value) {
  return value.is_string() && value.get_ref<const std::string&>().empty();
}

/// Trainer takes a boolean for these text keys, and JSON text for an object.
Json translate_trainer_forms(const Setting& setting, Json value) {
  const std::string& key = setting.name;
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
  if (setting.has(any_form)) {
    if (value.empty() || value == 0 || word == "false" || word == "no" || word == "none")
      return nullptr;
    if (value.is_array() &&
        std::ranges::all_of(value, [](const Json& each) { return each.is_string(); }))
      return join(value.get<std::vector<std::string>>(), " ");
    return value.is_string() ? value : Json(dump_json(value));
  }
  if (key == "optim" && (word == "adamw_hf" || word == "paged_adamw_32bit")) {
    logging::info("optim {} is adamw_torch in trainhost", word);
    return "adamw_torch";
  }
  if (key == "model" && value.is_string() && !word.starts_with('{')) return {{"type", value}};
  if (key == "optimizer" && value.is_string() && !word.starts_with('{')) return {{"name", value}};
  return value;
}

bool is_harmless(const UnusedKey& key, const Json& value) {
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

class Reader {
 public:
  Reader(const CommandLine& line, Settings& settings) : settings_(settings) {
    if (!line.run_file.empty() || (line.reads_default_run_file && fs::exists("trainhost.json")))
      read_file(line.run_file.empty() ? "trainhost.json" : line.run_file);
    for (const auto& [name, text] : line.keys) {
      const Setting* setting = settings.find(name);
      const uint32_t type = setting == nullptr ? uint32_t{TRAINHOST_TYPE_NULL} : setting->type;
      assign(name, value_from_text(text, type), command_line);
    }
    apply_trial();
    errors_.insert(errors_.end(), line.unknown_flags.begin(), line.unknown_flags.end());
    if (errors_.size() > 1)
      errors_.insert(errors_.begin(), fmt::format("{} settings have errors:", errors_.size()));
    if (!errors_.empty()) throw InputError(join(errors_, "\n  "));
    apply_presets();
    logging::set_level(settings.logging.log_level());
    if (settings.logging.disable_tqdm()) console::disable_status_lines();
  }

  std::vector<std::string> ignored_keys;

 private:
  void read_file(const fs::path& path) {
    const MappedFile file(path);
    const std::string name = path;
    if (file.bytes().size() > max_run_file_bytes) {
      throw input_error(
          "{} is larger than the 1 MiB that a run file may have. Name data files with --train_file",
          name);
    }
    const std::string text = decode_text(file.bytes(), name);
    settings_.run_file = path;
    if (is_yaml(to_lower(name))) {
      for (const YamlMember& member : parse_yaml_mapping(text, name)) {
        // As in TRL, a scalar means what it would after its flag.
        const Setting* setting = settings_.find(current_spelling(member.key));
        const bool is_typed = setting != nullptr && !member.text.empty();
        read_member(member.key,
                    is_typed ? value_from_text(member.text, setting->type) : member.value,
                    fmt::format("{}, line {}", name, member.line));
      }
      return;
    }
    const Json run = parse_json(text, name);
    if (!run.is_object())
      throw InputError(name + " must hold one JSON object, such as {\"max_steps\": 100}");
    for (const auto& [spelled, value] : run.items()) {
      const auto before = std::string_view(text).substr(0, text.find('"' + spelled + '"'));
      read_member(spelled, value,
                  fmt::format("{}, line {}", name, std::ranges::count(before, '\n') + 1));
    }
  }

  void read_member(const std::string& spelled, const Json& value, const std::string& place) {
    const std::string key = current_spelling(spelled);
    if ((key == "env" || key == "model_init_kwargs") && !value.is_primitive()) {
      for (const auto& [name, inner] : value.items()) {
        if (key == "env") {
          ::setenv(name.c_str(),
                   (inner.is_string() ? inner.get<std::string>() : dump_json(inner)).c_str(), 1);
        } else {
          assign(name == "revision" ? "model_revision" : current_spelling(name), inner, place);
        }
      }
      return;
    }
    if (const Setting* setting = settings_.find(key); setting != nullptr && setting->was_given()) {
      errors_.push_back(
          fmt::format("{}: {} is given twice, in two spellings. Keep one of them", place, key));
    }
    if (!value.is_null() || (key != "env" && key != "model_init_kwargs")) assign(key, value, place);
  }

  /// A trial's values replace the run file's.
  void apply_trial() {
    RunSettings& run = settings_.run;
    const Json params = run.trial_params();
    std::vector<std::string> others;
    for (const auto& [name, value] : params.items()) {
      const Setting* setting = settings_.find(current_spelling(name));
      if (is_token_key(current_spelling(name)) || name == "plugins") {
        errors_.push_back(fmt::format(
            "trial_params are logged, so {} could leak a secret. Give it as a flag", name));
      } else if (setting == nullptr) {
        others.push_back(name);
      } else if (setting->origin != command_line) {
        assign(setting->name, value, "trial_params");
      } else if (setting->json() != value) {
        errors_.push_back(
            fmt::format("trial_params and the command line differ on {}. Keep one of them", name));
      }
    }
    if (!others.empty())
      logging::info("These trial_params name no key, and are only recorded: " + join(others));
    if (!run.run_name.is_set()) run.run_name.set(run.trial_name.json());
  }

  void apply_presets() {
    for (const auto& [name, defaults] : settings_.rules["presets"].items()) {
      if (settings_.find(name)->json() != true) continue;
      for (const auto& [key, value] : defaults.items()) {
        if (Setting& setting = *settings_.find(key); !setting.was_given()) setting.set(value);
      }
    }
  }

  void assign(const std::string& key, const Json& value, const std::string& origin) {
    if (is_token_key(key)) {  // true stands for the token that is stored already
      if (value.is_string() && !is_empty_text(value) &&
          to_lower(value.get<std::string>()) != "true")
        ::setenv("HF_TOKEN", value.get<std::string>().c_str(), 1);
      return;
    }
    if (value.is_string()) logging::hide_credentials_of(value.get<std::string>());
    try {
      Setting* setting = settings_.find(key);
      if (setting == nullptr) return accept_unused(key, value, origin);
      setting->origin = origin;
      setting->set(checked(*setting, translate_trainer_forms(*setting, value)));
    } catch (const InputError& error) {
      errors_.emplace_back(error.what());
    }
  }

  [[nodiscard]] Json checked(const Setting& setting, Json value) const {
    if (setting.has(many_paths)) {
      const bool is_text_of_many = value.is_string() && !fs::exists(value.get<std::string>()) &&
                                   Json::accept(value.get<std::string>());
      const Json many = is_text_of_many ? Json::parse(value.get<std::string>()) : value;
      if (many.is_structured() && !many.empty()) return dump_json(located(setting, many));
    }
    std::string problem = check_type(value, setting.type, setting.choices.c_str());
    if (problem.empty()) problem = check_range(setting, value);
    if (!problem.empty()) {
      // An object may hold a plugin's secret.
      const bool shows_value = setting.type != TRAINHOST_TYPE_OBJECT && value.is_primitive();
      setting.refuse("{}{}", problem, shows_value ? ", not " + dump_json(value) : "");
    }
    if (value.is_null() || is_empty_text(value)) return setting.default_value();
    if (!setting.has(input_path | output_path)) return value;
    const std::string path = value;
    if (setting.has(output_path) && path.find("://") != std::string::npos) {
      setting.refuse(
          "is a URL, and must be a local folder. The uploader plugin copies checkpoints elsewhere");
    }
    const bool may_lie_beside = setting.has(input_path) && setting.origin != command_line;
    return may_lie_beside ? settings_.locate(path) : expand_home(path);
  }

  [[nodiscard]] Json located(const Setting& setting, Json paths) const {
    if (paths.is_primitive()) {
      if (!paths.is_string() || is_empty_text(paths))
        setting.refuse("must list paths, not {}", dump_json(paths));
      return checked(setting, paths);
    }
    for (Json& each : paths) each = located(setting, each);
    return paths;
  }

  void accept_unused(const std::string& key, const Json& value, const std::string& origin) {
    const UnusedKey* unused = find_unused_key(key);
    if (unused == nullptr) {
      std::vector<std::string> names;
      for (const Setting* each : settings_.all()) names.push_back(each->name);
      std::ranges::sort(names);
      const std::string nearest = suggest(key, names);
      throw input_error("{}: unknown key \"{}\"{}", origin, key,
                        nearest.empty() ? ". trainhost --help lists the keys" : nearest);
    }
    if (unused->advice != nullptr && !is_harmless(*unused, value))
      throw input_error("{}: {} is not supported: {}", origin, key, unused->advice);
    ignored_keys.push_back(key);
  }

  Settings& settings_;
  std::vector<std::string> errors_;  ///< reported together
};

/// A key that names what to learn can stand for a model and its settings.
void use_default_model(Settings& settings) {
  for (const auto& [name, defaults] : settings.rules["without_model"].items()) {
    if (!settings.find(name)->is_set()) continue;
    std::vector<std::string> taken;
    for (const auto& [key, value] : defaults.items()) {
      Setting& setting = *settings.find(key);
      if (setting.was_given() ||
          (key == "max_steps" && settings.training.num_train_epochs.was_given()))
        continue;
      setting.set(value);
      taken.push_back(key + " " + dump_json(value));
    }
    logging::info("No model was given, so this run takes: " + join(taken));
  }
}

void use_bundled_example(Settings& settings) {
  logging::info(
      "No model or data was given, so this trains the bundled example: handwritten digits");
  const fs::path file = bundled_examples_dir() / "digits.json";
  Json example = read_json_file(file);
  example["train_file"] = (file.parent_path() / example["train_file"].get<std::string>()).string();
  if (const TextSetting& strategy = settings.evaluation.eval_strategy;
      strategy.was_given() && strategy() == "no") {
    for (const char* key : {"plugins", "load_best_model_at_end", "metric_for_best_model"})
      example.erase(key);
  }
  // An interval given without its strategy means what it does in any other run.
  for (const std::string action : {"logging", "eval", "save"}) {
    if (settings.find(action + "_steps")->was_given()) example[action + "_strategy"] = "steps";
  }
  for (auto& [key, value] : example.items()) {
    Setting& setting = *settings.find(key);
    if (!setting.was_given()) {
      setting.set(value);
    } else if (key == "plugins" && setting.is_set()) {
      Json plugins = setting.json();
      for (const auto& [name, options] : value.items()) {
        Json& given = plugins[name];
        if (given.is_object()) options.update(given);
        if (given.is_object() || given.is_null()) given = options;
      }
      setting.set(plugins);
    }
  }
}

/// --set for the model, the reader and the optimizer. PluginRegistry applies the others.
void set_option(Settings& settings, const Assignment& assignment) {
  auto [owner, option, text] = assignment;
  if (!assignment.is_for_a_key()) return;
  Setting& setting = *settings.find(owner);
  Json object = setting.json();
  if (owner == "optimizer" && option.starts_with("kwargs.")) option.erase(0, 7);
  if (option == (owner == "optimizer" ? "name" : "type")) {
    object[option] = text;
  } else if (owner != "optimizer") {
    object[option] = as_untyped(text);
  } else {
    Json& kwargs = object["kwargs"];
    if (!kwargs.is_null() && !kwargs.is_object())
      setting.refuse("must have an object as its kwargs");
    const bool is_for_the_host = option == "lr" || option == "weight_decay";
    kwargs[option] =
        is_for_the_host ? value_from_text(text, TRAINHOST_TYPE_FLOAT) : as_untyped(text);
  }
  setting.set(object);
}

}  // namespace

void read_settings(const CommandLine& line, Settings& settings) {
  const Reader reader(line, settings);
}

void load_settings(const CommandLine& line, Settings& settings, const Translate& translate) {
  const Reader reader(line, settings);
  const auto is_set = [&](const char* key) {
    return settings.find(key) != nullptr && settings.find(key)->is_set();
  };
  constexpr const char* sources[] = {"model",       "model_name_or_path", "config_name",
                                     "train_file",  "validation_file",    "test_file",
                                     "dataset_name"};
  if (std::ranges::none_of(sources, is_set)) use_bundled_example(settings);
  if (std::ranges::none_of(std::span(sources, 3), is_set) && !is_set("model_weights") &&
      settings.run.do_train() && (is_set("train_file") || is_set("dataset_name")))
    use_default_model(settings);
  for (const Assignment& assignment : line.assignments) set_option(settings, assignment);
  if (!reader.ignored_keys.empty())
    logging::info("These keys make no difference in trainhost: " + join(reader.ignored_keys));
  if (translate) translate(settings);
  resolve_dependent_keys(settings);
}

}  // namespace trainhost
