// What the tasks' scorers share: the files of do_predict.
#pragma once

#include "base/interfaces/scorer.hpp"

namespace trainhost {

class TaskScorer : public Scorer {
 public:
  void write_predictions(const fs::path& folder, const std::string& id_column,
                         const std::function<bool(const Viewer&)>& pass) const final;

  /// The members of one row's line in predictions.jsonl. `output` is the model's, in float32 or
  /// float64, and `mask` is the row's or undefined.
  [[nodiscard]] virtual Json prediction(const at::Tensor& output, const at::Tensor& mask) const = 0;

  /// Adds such a line, with its "index" and any "id", to a table for spreadsheets, which starts
  /// empty. Predictions that fit no table leave it so.
  virtual void add_to_table(const Json& /*line*/, const std::string& /*id_column*/,
                            std::string& /*table*/) const {}
};

}  // namespace trainhost
