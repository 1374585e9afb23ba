// A task's metrics and the form of its predictions. See object.hpp.
#pragma once

#include <optional>
#include <span>
#include <trainhost/torch/model.hpp>

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost {

class Scorer {
 public:
  static constexpr const char* id = "scorer";

  struct Request {
    Task task;
    Json config;  ///< the model's, as it is saved
  };

  using Metrics = std::vector<std::pair<std::string, double>>;

  virtual ~Scorer() = default;

  [[nodiscard]] virtual std::string task_name() const = 0;
  /// What an evaluation can report beside the loss, without its prefix.
  [[nodiscard]] virtual std::vector<std::string> metric_names() const { return {}; }

  /// What the metrics need of an evaluation's batches. The host joins those of the ranks.
  struct Tally {
    std::vector<double> sums;  ///< added up; a rank that has fewer has zeros for the rest
    std::vector<double> kept;  ///< put end to end
  };

  /// If not, an evaluation does not ask the model for predictions.
  [[nodiscard]] virtual bool reads_predictions() const { return false; }
  /// `predictions` is float32 or float64, on the CPU.
  virtual void accumulate(const at::Tensor& /*predictions*/, const Batch& /*batch*/,
                          Tally& /*tally*/) const {}
  /// `loss` is not set for data without labels.
  [[nodiscard]] virtual Metrics metrics(std::optional<double> /*loss*/,
                                        const Tally& /*tally*/) const {
    return {};
  }
  /// What the results file of the final evaluation has beyond its metrics.
  [[nodiscard]] virtual Metrics final_results(double /*loss*/) const { return {}; }

  /// The column of a batch that says which of a row's positions have a prediction.
  [[nodiscard]] virtual const char* mask_name() const { return "attention_mask"; }

  /// Sees a batch's "predictions", "mask", lines and ids.
  using Viewer = std::function<void(const Batch& outputs)>;
  /// `pass` shows each batch in order, and returns false if it was cut short. Nothing is written
  /// then.
  virtual void write_predictions(const fs::path& folder, const std::string& id_column,
                                 const std::function<bool(const Viewer&)>& pass) const = 0;
};

}  // namespace trainhost
