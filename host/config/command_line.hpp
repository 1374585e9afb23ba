// The flags of a run, as typed.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace trainhost {

struct CommandLine {
  std::string run_file;
  std::vector<std::pair<std::string, std::string>> keys;  ///< name and text
  std::vector<std::string> plugins;
  std::vector<std::string> disabled_plugins;
  std::vector<std::string> plugin_dirs;
  std::vector<std::string> assignments;    ///< PLUGIN.OPTION=VALUE
  std::vector<std::string> unknown_flags;  ///< a complaint about each, to report with the keys'
  bool dry_run = false;
};

/// The flags that are not keys of the run file.
struct HostFlag {
  const char* name;
  const char* value_name;  ///< null for a switch
  const char* help;
};
inline constexpr HostFlag host_flags[] = {
    {"plugin", "NAME|PATH", "Load a plugin"},
    {"no_plugin", "NAME", "Leave out a plugin that would be loaded"},
    {"plugin_dir", "DIR",
     "Load every .so in a folder, as with ./plugins and TRAINHOST_PLUGIN_PATH"},
    {"set", "PLUGIN.OPTION=VALUE", "Set a plugin's option; PLUGIN may be model, data or optimizer"},
    {"dry_run", nullptr, "Check the settings, plugins, data and model, and print the plan"},
    {"version", nullptr, "Print the versions of trainhost, its ABI and LibTorch"},
    {"help", nullptr, "Print this help"},
};

/// Returns nullopt after printing the help or `version`. Throws InputError.
std::optional<CommandLine> parse_command_line(std::vector<std::string> args,
                                              const std::string& version);

}  // namespace trainhost
