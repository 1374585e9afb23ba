#include "host/config/command_line.hpp"

#include <trainhost/plugin.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <trainhost/cpp/error.hpp>

#include "base/text.hpp"
#include "host/config/keys.hpp"
#include "host/config/typed.hpp"

namespace trainhost {
namespace {

constexpr const char* usage =
    R"(usage: trainhost [RUN.json] [--KEY VALUE]... [--plugin NAME|PATH]...
       trainhost plugins [NAME]                 list plugins, or one plugin's options
       trainhost new-plugin NAME [--lang c|cpp] write a plugin project
       trainhost check-plugin PATH              test a plugin against the ABI
       trainhost flush [RUN.json] [FLAG]...     send what a run's plugins left unsent
       trainhost completion bash|zsh|fish       print a shell's completion script
       trainhost reference                      print every key and option as Markdown)";

constexpr const char* footer =
    "Every key of the run file is also a flag, with _ or -, and flags win. Exit codes: 0 finished "
    "or stopped early, 1 failed, 2 bad usage or input, 75 interrupted and saved.";

bool is_key(const std::string& name) {
  return find_key(name) != nullptr || find_foreign_key(name) != nullptr ||
         std::ranges::any_of(old_spellings, [&](const auto& old) { return name == old.name; });
}

/// We do not know the types of Trainer's other keys, so all pass but those that name a file.
bool is_switch(const std::string& name) {
  if (const Key* key = find_key(name)) return key->type == TRAINHOST_TYPE_BOOL;
  return is_key(name) && name != "deepspeed" && !name.ends_with("_config");
}

/// Rewrites a flag's name with underscores and --no_X as HfArgumentParser does. Returns the
/// complaint about one that does not exist, or "".
std::string normalize_flag(std::string& arg) {
  const size_t end = std::min(arg.find('='), arg.size());
  std::replace(arg.begin() + 2, arg.begin() + end, '-', '_');
  const std::string name = arg.substr(2, end - 2);
  if (name.starts_with("no_") && end == arg.size() && is_switch(name.substr(3))) {
    arg = "--" + name.substr(3) + "=false";
    return "";
  }
  std::vector<std::string> names;
  for (const HostFlag& flag : host_flags) names.emplace_back(flag.name);
  if (is_key(name) || std::ranges::count(names, name) > 0) return "";
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) names.emplace_back(key.name);
  }
  const std::string nearest = suggest(name, names);
  return "unknown flag --" + name + (nearest.empty() ? ". trainhost --help lists them" : nearest);
}

void add_key(CLI::App& app, const Key& key, const char* group) {
  std::string help = key.help;
  if (key.choices != nullptr) help += ": " + join(split(key.choices, "|"));
  CLI::Option* option = app.add_option(std::string("--") + key.name)->description(help);
  option->group(group)->type_name(type_name(key.type));
  if (key.default_value != nullptr) option->default_str(key.default_value);
  if (key.type == TRAINHOST_TYPE_LIST) {
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  } else {
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
}

/// Gives every key exactly one value, as --key=value. A switch may stand alone, and a list may be
/// several words, as with HfArgumentParser; a word that ends in .json is left to be the run file.
std::vector<std::string> attach_values(const std::vector<std::string>& args,
                                       std::vector<std::string>& unknown_flags) {
  std::vector<std::string> attached;
  for (size_t i = 0; i < args.size(); ++i) {
    std::string arg = args[i];
    const auto has_word = [&] { return i + 1 < args.size() && !args[i + 1].starts_with("--"); };
    const auto has_value = [&] { return has_word() && !args[i + 1].ends_with(".json"); };
    const std::string complaint =
        arg.starts_with("--") && arg.size() > 2 ? normalize_flag(arg) : "";
    if (!complaint.empty()) {
      unknown_flags.push_back(complaint);
      while (has_word()) ++i;
      continue;
    }
    // CLI11 would take the next word for the missing value.
    if (arg.starts_with("--") && arg.find('=') == arg.size() - 1) {
      attached.insert(attached.end(), {arg.substr(0, arg.size() - 1), ""});
      continue;
    }
    if (!arg.starts_with("--") || !is_key(arg.substr(2))) {
      attached.push_back(arg);
      continue;
    }
    const Key* key = find_key(arg.substr(2));
    const bool may_stand_alone =
        is_switch(arg.substr(2)) || arg == "--include_num_input_tokens_seen";
    if (may_stand_alone && !has_value()) {
      attached.push_back(arg + "=true");
      continue;
    }
    if (!has_word())
      throw InputError(arg + " needs a value" +
                       (key == nullptr ? "" : std::string(": ") + key->help));
    do {
      attached.insert(attached.end(), {arg, args[++i]});
    } while (key != nullptr && key->type == TRAINHOST_TYPE_LIST && has_value());
  }
  return attached;
}

}  // namespace

std::optional<CommandLine> parse_command_line(std::vector<std::string> args,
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
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) add_key(app, key, group.title);
  }
  for (const ForeignKey& key : foreign_keys()) {
    app.add_option(std::string("--") + key.name)->group("")->take_last();
  }
  for (const OldSpelling& old : old_spellings) {
    app.add_option(std::string("--") + old.name)->group("")->take_last();
  }

  args = attach_values(args, line.unknown_flags);
  std::ranges::reverse(args);
  try {
    app.parse(args);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + ". See trainhost --help");
  }

  line.plugins = app["--plugin"]->results();
  line.disabled_plugins = app["--no_plugin"]->results();
  line.plugin_dirs = app["--plugin_dir"]->results();
  line.assignments = app["--set"]->results();
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0 || !is_key(option->get_single_name())) continue;
    line.keys.emplace_back(option->get_single_name(), join(option->reduced_results(), ","));
  }
  return line;
}

}  // namespace trainhost
