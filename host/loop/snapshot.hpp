// A run's state to the files of a checkpoint, and back.
#pragma once

#include <vector>

#include "host/checkpoint/output_file.hpp"
#include "host/loop/run.hpp"

namespace trainhost {

/// Every rank calls it, and rank 0 gets the files. With `copies`, training may go on meanwhile.
std::vector<OutputFile> take_snapshot(Run& run, const Json& identity,
                                      const OutputFile& trainer_state, bool copies);

/// Whether the machine has the memory for take_snapshot's copies.
bool has_room_for_copies(const Run& run);

/// The keys of Trainer's trainer_state.json but log_history.
Json trainer_state_of(Run& run, bool has_best_checkpoint);

/// Brings the run back. A changed setting is reported or refused.
/// Returns the flags that were raised and not yet acted on.
Control restore_snapshot(Run& run, const Json& identity, const fs::path& checkpoint);

}  // namespace trainhost
