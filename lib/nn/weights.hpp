// Makes layers, and keeps their parameters in order under their names in transformers.
#pragma once

#include <functional>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "lib/nn/linear.hpp"
#include "lib/nn/norm.hpp"

namespace trainhost::nn {

/// The order of the calls is that of the parameters, which decides their initial values. Make
/// several in a braced list, because a function's arguments are evaluated in any order.
class Weights {
 public:
  /// Matrices start normal around 0 with this deviation, biases at 0 and norm gains at 1.
  explicit Weights(double deviation) : deviation_(deviation) {}

  /// If set, each new linear layer is replaced by what this returns, such as an adapter around it.
  std::function<LinearPtr(const std::string& name, LinearPtr layer)> wrap_linear;

  at::Tensor parameter(const std::string& name, at::IntArrayRef shape, double mean,
                       double deviation);
  at::Tensor embedding(const std::string& name, int64_t count, int64_t width);
  LinearPtr linear(const std::string& name, int64_t inputs, int64_t outputs, bool has_bias);
  /// GPT-2's linear layer. `gain` scales the deviation.
  LinearPtr conv1d(const std::string& name, int64_t inputs, int64_t outputs, double gain = 1);
  /// The output layer, which shares the token embedding's matrix if it is tied.
  LinearPtr head(const at::Tensor& token_embedding, bool is_tied);
  Norm layer_norm(const std::string& name, int64_t width, double epsilon);
  Norm rms_norm(const std::string& name, int64_t width, double epsilon);

  /// Until this is called, the tensors hold no values and take no memory.
  void initialize() const;
  [[nodiscard]] const std::vector<Weight>& list() const { return weights_; }

 private:
  struct Distribution {
    double mean, deviation;
  };

  [[nodiscard]] LinearPtr wrap(const std::string& name, Dense layer) const;

  double deviation_;
  double bytes_ = 0;
  std::vector<Weight> weights_;
  std::vector<Distribution> distributions_;  ///< of each weight's initial values
};

}  // namespace trainhost::nn
