// Fully connected layers, initialised and named as PyTorch's are.
#pragma once

#include <trainhost/torch/model.hpp>
#include <vector>

#include "lib/feedforward/settings.hpp"

namespace trainhost::feedforward {

enum class Activation : uint8_t { relu, gelu, silu, tanh };

at::Tensor activate(const at::Tensor& values, Activation activation);

/// A linear or convolutional layer's parameters.
struct Layer {
  /// `weight_shape` starts with the outputs.
  explicit Layer(const std::vector<int64_t>& weight_shape, bool has_bias = true);
  void list_parameters(const std::string& name, std::vector<Weight>& parameters) const;

  at::Tensor weight;
  at::Tensor bias;
};

struct DenseLayers {
  DenseLayers(const Settings& settings, int64_t inputs, int64_t outputs);

  [[nodiscard]] at::Tensor forward(at::Tensor values, bool training) const;
  void list_parameters(std::vector<Weight>& parameters) const;

  std::vector<Layer> layers;
  Activation activation;
  double dropout;
};

}  // namespace trainhost::feedforward
