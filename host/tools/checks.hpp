// The checks of check-plugin. Each runs in an empty working directory, and throws to fail.
#pragma once

#include <span>

#include "host/tools/subject.hpp"

namespace trainhost {

/// The check could not be carried out on this plugin, through no fault of it.
struct NotApplicable : Error {
  using Error::Error;
};

void check_exports(const Subject& subject);
void check_versions(const Subject& subject);
void check_extensions(const Subject& subject);
void check_options(const Subject& subject);
void check_events(const Subject& subject);
void check_instances(const Subject& subject);
void check_state(const Subject& subject);
void check_bad_state(const Subject& subject);
void check_optimizer(const Subject& subject);
void check_data(const Subject& subject);
void check_old_host(const Subject& subject);
void check_threads(const Subject& subject);

/// Each says why a check does not apply to a plugin, or returns null.
const char* unless_callback(const Library& library);
const char* unless_it_runs(const Library& library);
const char* unless_it_saves(const Library& library);
const char* unless_optimizer(const Library& library);
const char* unless_reader(const Library& library);
const char* unless_1_0_will_do(const Library& library);

struct Check {
  const char* name;
  void (*run)(const Subject&);
  const char* description;
  /// Null for the basic checks, which all the others build on.
  const char* (*why_not)(const Library&) = nullptr;
};

inline std::span<const Check> all_checks() {
  static constexpr Check checks[] = {
      {"exports", check_exports, "it loads, and exports its entry and nothing else"},
      {"versions", check_versions, "this host accepts its ABI version and its descriptor"},
      {"extensions", check_extensions, "its tables are whole, and match what it provides"},
      {"options", check_options, "its defaults fit, and create makes no files"},
      {"events", check_events, "it keeps the rules through whole, failed and evaluation-only runs",
       unless_callback},
      {"instances", check_instances, "two instances do not disturb each other", unless_it_runs},
      {"state", check_state, "a new instance resumes from its saved state", unless_it_saves},
      {"bad_state", check_bad_state, "it survives empty, cut, random and newer state",
       unless_it_saves},
      {"optimizer", check_optimizer, "it descends, and leaves idle parameters alone",
       unless_optimizer},
      {"data", check_data, "it survives bad files, and repeats its batches", unless_reader},
      {"old_host", check_old_host, "it reads nothing that a 1.0 host lacks", unless_1_0_will_do},
      {"threads", check_threads, "destroy leaves no thread behind", unless_it_runs},
  };
  return checks;
}

}  // namespace trainhost
