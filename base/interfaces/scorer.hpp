// A task's metrics and the form of its predictions. See object.hpp.
#pragma once

#include <optional>
#include <span>
#include <trainhost/torch/model.hpp>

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

  /// How many sums `accumulate` keeps; the host adds them over the ranks. With none, an evaluation
  /// does not ask the model for predictions.
  [[nodiscard]] virtual size_t sum_count() const { return 0; }
  /// `predictions` is float32, on the CPU.
  virtual void accumulate(const at::Tensor& /*predictions*/, const Batch& /*batch*/,
                          std::span<double> /*sums*/) const {}
  /// `loss` is not set for data without labels.
  [[nodiscard]] virtual Metrics metrics(std::optional<double> /*loss*/,
                                        std::span<const double> /*sums*/) const {
    return {};
  }
  /// What the results file of the final evaluation has beyond its metrics.
  [[nodiscard]] virtual Metrics final_results(double /*loss*/) const { return {}; }

  /// The members of one row's line in predictions.jsonl. `output` is the model's, in float32 or
  /// float64, and `mask` is the row's attention mask or undefined.
  [[nodiscard]] virtual Json prediction(const at::Tensor& output, const at::Tensor& mask) const = 0;
};

}  // namespace trainhost
