// Export records the mode that the module was in. This makes the graph that eval() would have
// given.
#pragma once

#include "program.hpp"

namespace trainhost::pt2 {

/// The program without dropout and stochastic depth, and with norm layers on their running
/// statistics.
Program for_evaluation(Program program);

enum class RecordedMode : uint8_t { either, training, evaluation };

/// What the dropout and norm layers show; `either` if there are none.
RecordedMode recorded_mode(const Program& program);

/// Whether a norm layer learns its running statistics from the batch.
bool updates_statistics(const Program& program);

}  // namespace trainhost::pt2
