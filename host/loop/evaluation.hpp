// Passes over the validation and test data.
#pragma once

#include <optional>

#include "host/loop/run.hpp"

namespace trainhost {

/// EVAL of plugin.h. Its metrics, those that plugins added included; nullopt if a signal cut it
/// short.
std::optional<Record> evaluate(Run& run);

/// PREDICT likewise. It writes predictions.jsonl.
std::optional<Record> predict(Run& run);

/// Refuses a metric_for_best_model that no evaluation can have, if that can be known.
void check_best_metric(const Run& run);

/// Gives every rank the buffers of rank 0, since batch norm's statistics drift apart.
void share_buffers(Run& run);

}  // namespace trainhost
