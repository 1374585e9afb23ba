// trainhost flush: starts and ends a run's callbacks, so that they send what is still on disk.
#pragma once

#include "host/config/command_line.hpp"

namespace trainhost {

/// Returns the exit code. Unless the user asked for it, each plugin keeps its on_error.
int flush(const CommandLine& line, bool is_asked_for);

}  // namespace trainhost
