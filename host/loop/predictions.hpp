// From a model's outputs to classes and to the lines of predictions.jsonl.
#pragma once

#include <string>
#include <trainhost/torch/model.hpp>

#include "base/json.hpp"

namespace trainhost {

/// The largest logit's index or, for independent yes-or-no logits, whether each is above 0.
at::Tensor predicted_classes(const at::Tensor& logits, bool are_independent);

class PredictionLines {
 public:
  PredictionLines(Task task, const Json& config);

  /// One line for each row of the columns "predictions" or "exact_predictions", "attention_mask"
  /// and "line".
  [[nodiscard]] std::string next(const Batch& outputs);

 private:
  Task task_;
  bool are_independent_;
  Json label_names_;
  int64_t row_ = 0;
};

}  // namespace trainhost
