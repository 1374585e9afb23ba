// Which plugins a run has, under which names and with which options. Nothing is created here.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "host/config/command_line.hpp"
#include "host/plugins/finder.hpp"
#include "host/plugins/instance.hpp"

namespace trainhost {

class PluginRegistry {
 public:
  /// Loads the libraries of the plugins folders and those that the settings and flags name.
  PluginRegistry(const Settings& settings, const CommandLine& line);

  [[nodiscard]] std::vector<InstanceSpec> callbacks() const;
  /// The settings and the callbacks' options, with every default filled in and without secrets.
  [[nodiscard]] Json public_settings() const;

  /// The plugin for "KIND:name" (see trainhost_plugin::provides), with `options` on top of any from
  /// "plugins" and --set. `key` is the setting that asked for it.
  [[nodiscard]] std::optional<InstanceSpec> find_provider(std::string_view kind,
                                                          const std::string& name,
                                                          const Setting& key,
                                                          const Json& options = {});
  /// The same for a plugin that the user named.
  [[nodiscard]] InstanceSpec named_provider(const std::string& name, const Setting& key,
                                            const Json& options);
  [[nodiscard]] std::vector<std::string> patterns(std::string_view kind) const;

  /// Once the run has picked its providers: warns of each one that was named and not needed.
  void warn_of_unused() const;

  /// The callbacks whose files have appeared in the plugins folders. A bad file is reported.
  [[nodiscard]] std::vector<InstanceSpec> rescan();

 private:
  struct Entry {
    std::string name;
    const Library* library;
    Json given;
    std::string origin;  ///< for messages
    bool is_from_folder = false;
    bool was_picked = false;
  };

  void add_configured();
  void check_isolated();
  /// Does nothing if the library has an instance already, or if --no_plugin names it.
  bool add(const Library& library, bool is_from_folder);
  bool is_disabled(const std::string& name);
  void assign(const Assignment& assignment);
  [[nodiscard]] InstanceSpec resolve(const Entry& entry) const;
  [[nodiscard]] InstanceSpec pick(const Library& library, const Setting& key, const Json& options);
  [[nodiscard]] std::vector<const Library*> libraries() const;

  const Settings* settings_;
  Finder finder_;
  std::set<std::string> disabled_, disabled_and_seen_;
  std::vector<Entry> entries_;
};

}  // namespace trainhost
