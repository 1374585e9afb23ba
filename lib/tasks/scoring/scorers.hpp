// The metrics and the predictions of each task.
#pragma once

#include "lib/tasks/scoring/task_scorer.hpp"

namespace trainhost {

struct ScoringOptions {
  bool prediction_loss_only = false;
  std::string metric_for_best_model;
};

std::unique_ptr<TaskScorer> make_scorer(const Scorer::Request& request,
                                        const ScoringOptions& options);

}  // namespace trainhost
