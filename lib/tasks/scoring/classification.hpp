// The scorers of the tasks with classes.
#pragma once

#include "lib/tasks/scoring/task_scorer.hpp"

namespace trainhost {

/// Without `measures`, it has no metrics.
std::unique_ptr<TaskScorer> make_classification_scorer(const Json& config, std::string name,
                                                       bool measures);
std::unique_ptr<TaskScorer> make_token_scorer(const Json& config, bool measures);

}  // namespace trainhost
