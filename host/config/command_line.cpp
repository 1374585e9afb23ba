#include "host/config/command_line.hpp"

#include <trainhost/plugin.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <trainhost/cpp/error.hpp>

#include "base/text.hpp"

namespace trainhost {
namespace {

constexpr const char* usage =
    R"(usage: trainhost [RUN.json|RUN.yaml] [--KEY VALUE]... [--plugin NAME|PATH]...
       trainhost sft [RUN] [--KEY VALUE]...     fine-tune as trl sft does, with its keys and defaults
       trainhost merge ADAPTER --output_dir DIR fold a LoRA adapter into its base model
       trainhost generate MODEL --prompt TEXT   continue a text with a language model
       trainhost status RUN_DIR... [--json]     show a live or ended run, or compare several
       trainhost control RUN_DIR COMMAND        save, evaluate, pause, stop or lr=RATE in a live run
       trainhost plugins [NAME]                 list plugins, or one plugin's options
       trainhost new-plugin NAME [--lang c|cpp] write a plugin project
       trainhost check-plugin PATH              test a plugin against the ABI
       trainhost flush [RUN.json] [FLAG]...     send what a run's plugins left unsent
       trainhost completion bash|zsh|fish       print a shell's completion script
       trainhost reference                      print every key and option as Markdown)";

constexpr const char* footer =
    "Every key of the run file is also a flag, with _ or -, and flags win. Exit codes: 0 finished "
    "or stopped early, 1 failed, 2 bad usage or input, 75 interrupted and saved.";

/// We do not know the types of Trainer's other keys, so all pass but those that name a file.
bool is_switch(const Settings& settings, const std::string& key) {
  if (const Setting* setting = settings.find(key)) return setting->type == TRAINHOST_TYPE_BOOL;
  return find_unused_key(key) != nullptr && !key.ends_with("_config");
}

std::string unknown_flag(const Settings& settings, const std::string& name) {
  std::vector<std::string> names;
  for (const HostFlag& flag : host_flags) names.emplace_back(flag.name);
  for (const Setting* setting : settings.all()) names.push_back(setting->name);
  const std::string nearest = suggest(name, names);
  return "unknown flag --" + name + (nearest.empty() ? ". trainhost --help lists them" : nearest);
}

/// Moves the keys' flags into `line`, and returns the other words. As with HfArgumentParser, a
/// switch may stand alone or have a --no_ form, and a list may be several words; a word that ends
/// in .json or .yaml is then left to be the run file.
std::vector<std::string> take_keys(const std::vector<std::string>& args, const Settings& settings,
                                   CommandLine& line) {
  std::vector<std::string> others;
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string& arg = args[i];
    if (arg == "--") {
      others.insert(others.end(), args.begin() + i, args.end());
      break;
    }
    if (!arg.starts_with("--")) {
      others.push_back(arg);
      continue;
    }
    const auto has_word = [&] { return i + 1 < args.size() && !args[i + 1].starts_with("--"); };
    const auto has_value = [&] {
      return has_word() && !args[i + 1].ends_with(".json") && !is_yaml(args[i + 1]);
    };
    const size_t equals = std::min(arg.find('='), arg.size());
    const std::string key = current_spelling(arg.substr(2, equals - 2));
    const Setting* setting = settings.find(key);
    const bool is_list = setting != nullptr && setting->type == TRAINHOST_TYPE_LIST;
    const auto add = [&](const std::string& name, const std::string& text) {
      if (is_list && line.keys.contains(name)) {
        line.keys[name] += "," + text;
      } else {
        line.keys[name] = text;
      }
    };
    if (const auto* flag = std::ranges::find(host_flags, key, &HostFlag::name);
        flag != std::end(host_flags)) {
      const bool lacks_value = equals == arg.size() ? !has_word() : equals + 1 == arg.size();
      if (flag->value_name != nullptr && lacks_value)
        throw input_error("--{} needs a value: {}", key, flag->value_name);
      others.push_back("--" + key + arg.substr(equals));
    } else if (key.starts_with("no_") && equals == arg.size() &&
               is_switch(settings, current_spelling(key.substr(3)))) {
      add(current_spelling(key.substr(3)), "false");
    } else if (setting == nullptr && find_unused_key(key) == nullptr && !is_token_key(key)) {
      line.unknown_flags.push_back(unknown_flag(settings, key));
      while (has_word()) ++i;
    } else if (equals < arg.size()) {
      add(key, arg.substr(equals + 1));
    } else if ((is_switch(settings, key) || key == "include_num_input_tokens_seen") &&
               !has_value()) {
      add(key, "true");
    } else if (has_word()) {
      add(key, args[++i]);
      while (is_list && has_value()) add(key, args[++i]);
    } else {
      throw input_error("--{} needs a value{}", key,
                        setting == nullptr ? "" : ": " + setting->help);
    }
  }
  return others;
}

Assignment parse_assignment(const std::string& text) {
  const size_t equals = text.find('=');
  const size_t dot = text.find('.');
  if (equals == std::string::npos || dot == 0 || dot >= equals - 1 || equals == 0)
    throw InputError("--set takes PLUGIN.OPTION=VALUE, such as early_stopping.patience=3");
  return {text.substr(0, dot), text.substr(dot + 1, equals - dot - 1), text.substr(equals + 1)};
}

}  // namespace

std::optional<CommandLine> parse_command_line(const std::vector<std::string>& args,
                                              const Settings& settings,
                                              const std::string& version) {
  CLI::App app("Trains models on LibTorch as Hugging Face's Trainer does.", "trainhost");
  app.usage(usage)->footer(footer);
  app.get_formatter()->column_width(46);
  app.get_formatter()->right_column_width(72);
  app.option_defaults()->group("Command");
  app.set_help_flag("-h,--help", "Print this help");

  CommandLine line;
  app.add_option("RUN.json", line.run_file,
                 "The run file; by default trainhost.json, if it exists");
  for (const HostFlag& flag : host_flags) {
    const std::string name = std::string("--") + flag.name;
    if (flag.value_name != nullptr) {
      app.add_option(name)->description(flag.help)->type_name(flag.value_name)->take_all();
    }
    if (name == "--dry_run") app.add_flag(name, line.dry_run, flag.help);
    if (name == "--version") app.set_version_flag(name, version, flag.help);
  }
  for (const Setting* key : settings.all()) {  // for --help
    const std::string choices = key->choices.empty() ? "" : ": " + join(split(key->choices, "|"));
    CLI::Option* option = app.add_option("--" + key->name)->description(key->help + choices);
    option->group(key->group)->type_name(type_name(key->type))->default_str(key->default_text);
  }
  std::vector<std::string> others = take_keys(args, settings, line);
  std::ranges::reverse(others);
  try {
    app.parse(others);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw input_error("{}. See trainhost --help", error.what());
  }
  for (const std::string& file : app["--config"]->results()) {
    if (!line.run_file.empty()) throw input_error("{} is a second run file. Keep one", file);
    line.run_file = file;
  }
  line.plugins = app["--plugin"]->results();
  line.disabled_plugins = app["--no_plugin"]->results();
  line.plugin_dirs = app["--plugin_dir"]->results();
  for (const std::string& text : app["--set"]->results())
    line.assignments.push_back(parse_assignment(text));
  return line;
}

}  // namespace trainhost
