// Runs check-plugin's checks apart from each other and from the user's files, and reports.
#pragma once

#include "tools/check_plugin/plugin_under_test.hpp"

namespace trainhost {

/// Returns 0 if no check failed, and otherwise 1. Throws InputError for a fault in the request.
int run_checks(CheckRequest request);

}  // namespace trainhost
