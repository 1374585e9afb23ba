// Where an attempt starts: afresh, from a checkpoint, or not at all.
#pragma once

#include <filesystem>

#include "host/checkpoint/run_folder.hpp"
#include "host/plugins/plugin_set.hpp"
#include "host/plugins/roster.hpp"

namespace trainhost {

/// The verified checkpoint that resume_from_checkpoint means; empty for a fresh start. To a run
/// that does not train, auto means the final model if there is one. With `may_fetch` it can
/// claim the folder and download.
fs::path choose_checkpoint(const Settings& settings, RunFolder& folder, Roster& roster,
                           PluginSet& plugins, bool may_fetch);

/// The settings that decide when a run is over, and the stopping plugin's options if there is one.
/// While they stay the same, a run that has ended stays ended.
Json ending_conditions(const Settings& settings, const Roster& roster,
                       const std::string& stopped_by);

}  // namespace trainhost
