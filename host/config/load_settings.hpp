// The run file and the flags, merged and checked. These throw InputError.
#pragma once

#include "host/config/command_line.hpp"
#include "host/config/settings.hpp"

namespace trainhost {

/// Checks each key, but not whether they make a run together.
void read_settings(const CommandLine& line, Settings& settings);

/// Fills in the defaults that depend on other keys, and refuses combinations that cannot work.
void resolve_dependent_keys(Settings& settings);

/// Sets our keys from those that hold other tools' configs.
using Translate = std::function<void(Settings&)>;

/// All of the above, with --set, and the bundled example if no model or data is given.
void load_settings(const CommandLine& line, Settings& settings, const Translate& translate = {});

}  // namespace trainhost
