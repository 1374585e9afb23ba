// trainhost plugins and trainhost reference.
#include <fmt/format.h>

#include <trainhost/cpp/error.hpp>

#include "base/console.hpp"
#include "base/install_paths.hpp"
#include "base/text.hpp"
#include "base/value_types.hpp"
#include "host/config/command_line.hpp"
#include "host/plugins/finder.hpp"
#include "tools/commands.hpp"
#include "tools/heard_events.hpp"

namespace trainhost {
namespace {

std::string help_with_choices(const char* help, const char* choices) {
  return choices == nullptr || *choices == '\0'
             ? help
             : fmt::format("{} ({})", help, join(split(choices, "|")));
}

std::string default_of(const trainhost_option& option) {
  if ((option.flags & TRAINHOST_OPTION_REQUIRED) != 0) return "(required)";
  if ((option.flags & TRAINHOST_OPTION_SECRET) != 0) return "(secret)";
  return option.default_value == nullptr ? "" : option.default_value;
}

void list_plugins(const std::string& title, const std::vector<std::filesystem::path>& files) {
  if (!files.empty()) console::print(title);
  for (const std::filesystem::path& file : files) {
    try {
      console::print(
          fmt::format("  {:<20} {}", library_stem(file), Library::load(file).plugin.description));
    } catch (const InputError& error) {
      console::print(fmt::format("  {:<20} {}", library_stem(file), error.what()));
    }
  }
}

void describe_plugin(const Library& library) {
  const trainhost_plugin& plugin = library.plugin;
  console::print(fmt::format("{} {}: {}\n{}, built for ABI {}.{}", plugin.id, plugin.version,
                             plugin.description, library.path.string(), plugin.abi_major,
                             plugin.abi_minor));
  if (plugin.required_host_minor > 0) {
    console::print(
        fmt::format("Needs a host with ABI {}.{}", plugin.abi_major, plugin.required_host_minor));
  }
  if (!library.is_provider() || plugin.callbacks != nullptr)
    console::print("Hears: " + heard_events_in_words(library));
  if (*plugin.provides != '\0') console::print(fmt::format("Provides: {}", plugin.provides));
  if (*plugin.metrics != '\0') console::print(fmt::format("Adds the metrics: {}", plugin.metrics));
  std::vector<trainhost_option> options = library.options;
  if (!library.is_provider()) {
    options.push_back({0, TRAINHOST_TYPE_STRING, "on_error",
                       library.has_flag(TRAINHOST_PLUGIN_LOGGER) ? "warn" : "fail",
                       "What a failure of this plugin does", "fail|warn|disable"});
  }
  if (!options.empty()) console::print("\nOptions:");
  for (const trainhost_option& option : options) {
    const std::string value = default_of(option);
    console::print(fmt::format("  {} ({}){}{}\n      {}", option.name, type_name(option.type),
                               value.empty() ? "" : " = ", value,
                               help_with_choices(option.help, option.choices)));
  }
}

std::string table_row(const char* name, uint32_t type, const std::string& value,
                      const std::string& help) {
  std::string escaped;
  for (const char letter : help)
    escaped += std::string_view("|*<").find(letter) == std::string_view::npos
                   ? std::string{letter}
                   : std::string{'\\', letter};
  const bool is_literal = !value.empty() && !value.starts_with('(');
  return fmt::format("| `{}` | {} | {} | {} |", name, type_name(type),
                     is_literal ? "`" + value + "`" : value, escaped);
}

void print_unused_keys() {
  std::vector<std::string> inert;
  console::print(
      "\n## Keys of Trainer that are refused\n\nUnless they are off or empty.\n\n| Key | Instead "
      "|\n|---|---|");
  for (const UnusedKey& key : unused_keys()) {
    if (key.advice == nullptr) {
      inert.push_back(fmt::format("`{}`", key.name));
    } else {
      console::print(fmt::format("| `{}` | {} |", key.name, key.advice));
    }
  }
  console::print("\n## Keys of Trainer that make no difference\n\nAccepted, with one notice: " +
                 join(inert) + ".");
}

}  // namespace

int plugins_command(const std::vector<std::string>& args) {
  std::vector<std::string> folders;
  std::vector<std::string> names;
  for (size_t i = 0; i < args.size(); ++i) {
    const bool names_folder =
        (args[i] == "--plugin_dir" || args[i] == "--plugin-dir") && i + 1 < args.size();
    if (!names_folder && args[i].starts_with('-'))
      throw InputError("usage: trainhost plugins [NAME] [--plugin_dir DIR]...");
    if (names_folder) ++i;
    (names_folder ? folders : names).push_back(args[i]);
  }
  const Finder finder(folders);
  for (const std::string& name : names) describe_plugin(finder.load(name));
  if (!names.empty()) return 0;
  list_plugins("In your plugins folders, loaded by every run:", finder.files_in_folders());
  list_plugins("Bundled, in " + bundled_plugins_dir().string() + ":", Finder::bundled_files());
  console::print("trainhost plugins NAME shows a plugin's events and options.");
  return 0;
}

int reference_command(const std::vector<std::string>& args) {
  if (!args.empty()) throw InputError("usage: trainhost reference");
  constexpr const char* columns = " | Type | Default | Meaning |\n|---|---|---|---|";
  console::print(
      "# Reference\n\nEvery flag, key and bundled plugin option, as `trainhost reference` prints "
      "them. Each key of the run\n"
      "file is also a flag, with `_` or `-`, and flags win. A key marked † cannot change when a "
      "run is resumed.\n\n"
      "## Flags\n\n| Flag | Meaning |\n|---|---|");
  for (const HostFlag& flag : host_flags) {
    const std::string value =
        flag.value_name == nullptr ? "" : " " + join(split(flag.value_name, "|"), "\\|");
    console::print(fmt::format("| `--{}{}` | {} |", flag.name, value, flag.help));
  }
  const Settings settings;
  std::string group;
  for (const Setting* key : settings.all()) {
    if (std::exchange(group, key->group) != key->group)
      console::print(fmt::format("\n## {}\n\n| Key{}", group, columns));
    console::print(table_row(key->name.c_str(), key->type, key->default_text,
                             help_with_choices(key->help.c_str(), key->choices.c_str()) +
                                 (key->has(fixed_in_run) ? " †" : "")));
  }
  print_unused_keys();
  console::print("\n## Bundled plugins");
  for (const std::filesystem::path& file : Finder::bundled_files()) {
    const Library& library = Library::load(file);
    console::print(fmt::format("\n### {}\n\n{}.", library.id(), library.plugin.description));
    if (*library.plugin.provides != '\0')
      console::print(fmt::format("Picked for `{}`.", library.plugin.provides));
    if (!library.options.empty()) console::print(fmt::format("\n| Option{}", columns));
    for (const trainhost_option& option : library.options) {
      console::print(table_row(option.name, option.type, default_of(option),
                               help_with_choices(option.help, option.choices)));
    }
  }
  return 0;
}

}  // namespace trainhost
