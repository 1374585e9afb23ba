// Where a run starts: afresh, from a checkpoint, or from its final model.
#pragma once

#include "host/checkpoint/run_outputs.hpp"
#include "host/plugins/plugin_set.hpp"
#include "host/plugins/registry.hpp"

namespace trainhost {

/// The verified checkpoint that resume_from_checkpoint means; empty for a fresh start. To a run
/// that does not train, auto means the final model if there is one. With `may_fetch` it can claim
/// the folder and download.
fs::path choose_checkpoint(const Settings& settings, RunFolder& folder, const RunOutputs& outputs,
                           PluginRegistry& registry, PluginSet& plugins, bool may_fetch);

/// The setting that decides when a run is over, or the options of the plugin that stopped it. While
/// they stay the same, a run that has ended stays ended.
Json ending_conditions(const Settings& settings, const PluginRegistry& registry,
                       const std::string& stopped_by);

}  // namespace trainhost
