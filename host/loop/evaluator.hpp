// Passes over the validation and test data.
#pragma once

#include "base/interfaces/scorer.hpp"
#include "host/data/run_data.hpp"
#include "host/loop/events.hpp"
#include "host/optim/optimizer.hpp"

namespace trainhost {

/// A pass returns its metrics, with those that plugins added; nullopt if a signal cut it short.
class Evaluator {
 public:
  Evaluator(const Settings& settings, Network& network, const Scorer& scorer, Events& events,
            Coordinator& coordinator, const RunData& data)
      : settings_(settings.evaluation),
        data_(data),
        label_smoothing_(settings.training.label_smoothing_factor()),
        network_(network),
        scorer_(scorer),
        events_(events),
        coordinator_(coordinator) {}

  [[nodiscard]] bool has_validation_data() const { return data_.validation.has_value(); }
  /// EVAL of plugin.h, with a pass for each validation set. `optimizer`, if there is one, may swap
  /// the weights for them.
  std::optional<Record> evaluate(Optimizer* optimizer);
  /// PREDICT of plugin.h. Rank 0 writes the predictions into the folder.
  std::optional<Record> predict(const fs::path& folder);

  /// Refuses a metric_for_best_model that no evaluation can have, if that can be known.
  void check_best_metric() const;

  /// The batch whose prediction_step is being fired.
  [[nodiscard]] BatchRows shown_rows() const { return rows_of(*shown_split_, shown_index_); }
  at::Tensor shown_predictions, shown_labels;

 private:
  using Viewer = Scorer::Viewer;
  /// Over batches and ranks.
  struct Sums {
    /// The loss of each row, the rows that have one, and the window of the model's measures.
    std::vector<double> own;
    Scorer::Tally tally;
  };

  /// With the prefix of each one's metrics.
  [[nodiscard]] std::vector<std::pair<std::string, const DataSplit*>> validation_sets() const;
  [[nodiscard]] BatchRows rows_of(const DataSplit& split, int64_t index) const;
  Batch run_batch(const DataSplit& split, int64_t index, bool keeps_outputs, Sums& sums) const;
  bool run_batches(const DataSplit& split, trainhost_event event, const Viewer& viewer, Sums& sums);
  std::optional<Record> measure(const DataSplit& split, const char* prefix, Optimizer* optimizer,
                                const Viewer& viewer);

  const EvaluationSettings& settings_;
  const RunData& data_;
  double label_smoothing_;
  Network& network_;
  const Scorer& scorer_;
  Events& events_;
  PluginSet& plugins_ = events_.plugins;
  Coordinator& coordinator_;
  World& world_ = coordinator_.world;
  const DataSplit* shown_split_ = nullptr;
  int64_t shown_index_ = 0;
};

}  // namespace trainhost
