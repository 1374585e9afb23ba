// The checks of check-plugin. Each runs in an empty working directory, and throws to fail.
#pragma once

#include <trainhost/ext/data.h>
#include <trainhost/ext/optimizer.h>
#include <trainhost/ext/state.h>

#include <span>

#include "tools/check_plugin/plugin_under_test.hpp"

namespace trainhost {

/// The check could not be carried out on this plugin, through no fault of it.
struct NotApplicable : Error {
  using Error::Error;
};

void check_exports(const PluginUnderTest& tested);
void check_versions(const PluginUnderTest& tested);
void check_handlers(const PluginUnderTest& tested);
void check_extensions(const PluginUnderTest& tested);
void check_options(const PluginUnderTest& tested);
void check_events(const PluginUnderTest& tested);
void check_instances(const PluginUnderTest& tested);
void check_state(const PluginUnderTest& tested);
void check_bad_state(const PluginUnderTest& tested);
void check_optimizer(const PluginUnderTest& tested);
void check_data(const PluginUnderTest& tested);
void check_old_host(const PluginUnderTest& tested);
void check_threads(const PluginUnderTest& tested);

// Each says why a check does not apply to a plugin, or returns null.
inline const char* skip_unless_callback(const Library& library) {
  return library.plugin.callbacks != nullptr ? nullptr : "it is no callback";
}
inline const char* skip_unless_optimizer(const Library& library) {
  return library.extension<void>(TRAINHOST_EXT_OPTIMIZER, 0) != nullptr ? nullptr
                                                                        : "it is no optimizer";
}
inline const char* skip_unless_callback_or_optimizer(const Library& library) {
  const bool runs =
      skip_unless_callback(library) == nullptr || skip_unless_optimizer(library) == nullptr;
  return runs ? nullptr : "it is no callback or optimizer";
}
inline const char* skip_unless_stateful(const Library& library) {
  return library.extension<void>(TRAINHOST_EXT_STATE, 0) != nullptr ? nullptr : "it saves no state";
}
inline const char* skip_unless_reader(const Library& library) {
  return library.extension<void>(TRAINHOST_EXT_DATA, 0) != nullptr ? nullptr : "it reads no data";
}
inline const char* skip_unless_abi_1_0(const Library& library) {
  return library.plugin.required_host_minor == 0
             ? nullptr
             : "it sets required_host_minor, so a 1.0 host refuses it";
}

struct Check {
  const char* name;
  void (*run)(const PluginUnderTest&);
  const char* description;
  /// Null for the basic checks, which all the others build on.
  const char* (*skip_reason)(const Library&) = nullptr;
};

inline std::span<const Check> all_checks() {
  static constexpr Check checks[] = {
      {"exports", check_exports, "it loads, and exports its entry and nothing else"},
      {"versions", check_versions, "this host accepts its ABI version and its descriptor"},
      {"handlers", check_handlers, "no handler is misspelt; lists the events that it hears"},
      {"extensions", check_extensions, "its tables are whole, and match what it provides"},
      {"options", check_options, "its defaults fit, and create makes no files"},
      {"events", check_events, "it keeps the rules through whole, failed and evaluation-only runs",
       skip_unless_callback},
      {"instances", check_instances, "two instances do not disturb each other",
       skip_unless_callback_or_optimizer},
      {"state", check_state, "a new instance resumes from its saved state", skip_unless_stateful},
      {"bad_state", check_bad_state, "it survives empty, cut, random and newer state",
       skip_unless_stateful},
      {"optimizer", check_optimizer, "it descends, and leaves idle parameters alone",
       skip_unless_optimizer},
      {"data", check_data, "it survives bad files, and repeats its batches", skip_unless_reader},
      {"old_host", check_old_host, "it runs on a 1.0 host, and reads nothing that one lacks",
       skip_unless_abi_1_0},
      {"threads", check_threads, "destroy leaves no thread behind",
       skip_unless_callback_or_optimizer},
  };
  return checks;
}

}  // namespace trainhost
