// What a run's folder says of the run, live or ended.
#pragma once

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost {

/// The object that `trainhost status --json` prints; see docs/watching-runs.md. Throws an
/// InputError if the folder holds no run.
Json read_run_status(const fs::path& folder);

}  // namespace trainhost
