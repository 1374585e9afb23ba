// dataset_name, as the files that the rest of the host knows.
#pragma once

#include "host/config/settings.hpp"
#include "host/plugins/plugin_set.hpp"

namespace trainhost {

/// Sets train_file, and validation_file if the run evaluates, to their splits' first files.
/// Returns the argument dataset_files: for each of those, a list of the split's other files.
Json locate_dataset(Settings& settings, PluginSet& plugins);

}  // namespace trainhost
