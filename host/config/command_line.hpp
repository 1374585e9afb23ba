// The flags of a run, as typed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/config/settings.hpp"

namespace trainhost {

/// --set OWNER.OPTION=TEXT
struct Assignment {
  std::string owner, option, text;

  [[nodiscard]] bool is_for_a_key() const {
    return owner == "model" || owner == "data" || owner == "optimizer";
  }
};

struct CommandLine {
  std::string run_file;
  std::map<std::string, std::string> keys;  ///< current spelling and text
  std::vector<std::string> plugins;
  std::vector<std::string> disabled_plugins;
  std::vector<std::string> plugin_dirs;
  std::vector<Assignment> assignments;
  std::vector<std::string> unknown_flags;  ///< an error for each, to report with the keys'
  bool dry_run = false;
  bool reads_default_run_file = true;
};

/// The flags that are not keys of the run file.
struct HostFlag {
  const char* name;
  const char* value_name;  ///< null for a switch
  const char* help;
};
inline constexpr HostFlag host_flags[] = {
    {"config", "FILE", "The run file, JSON or YAML"},
    {"plugin", "NAME|PATH", "Load a plugin"},
    {"no_plugin", "NAME", "Leave out a plugin that would be loaded"},
    {"plugin_dir", "DIR",
     "Load every .so in a folder, as with ./plugins and TRAINHOST_PLUGIN_PATH"},
    {"set", "PLUGIN.OPTION=VALUE", "Set a plugin's option; PLUGIN may be model, data or optimizer"},
    {"dry_run", nullptr, "Check the settings, plugins, data and model, and print the plan"},
    {"version", nullptr, "Print the versions of trainhost, its ABI and LibTorch"},
    {"help", nullptr, "Print this help"},
};

inline bool is_yaml(std::string_view name) {
  return name.ends_with(".yaml") || name.ends_with(".yml");
}

/// Returns nullopt after printing the help or `version`. Throws InputError.
std::optional<CommandLine> parse_command_line(const std::vector<std::string>& args,
                                              const Settings& settings, const std::string& version);

}  // namespace trainhost
