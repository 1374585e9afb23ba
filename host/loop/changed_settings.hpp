// What may and may not differ between a run's record, run.source.own, and the attempt that goes on.
#pragma once

#include "host/loop/run.hpp"

namespace trainhost {

/// Refuses the changes that would make it another run.
void require_same_run(const Run& run, const Json& identity, bool has_ended);

/// Refuses what would rank new evaluations against a best that was measured in another way.
void require_same_ranking(const Run& run, const Json& identity);

/// Lists the other changes. Without steps left, refuses those that ask for other weights.
void report_changes(const Run& run, bool has_steps_left);

}  // namespace trainhost
