// Fully connected layers, initialised and named as PyTorch's are.
#pragma once

#include <fmt/ranges.h>

#include <cmath>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "base/errors.hpp"
#include "lib/nn/activation.hpp"
#include "lib/nn/feedforward/settings.hpp"

namespace trainhost::feedforward {

/// A linear or convolutional layer's parameters.
struct Layer {
  /// `weight_shape` starts with the outputs.
  explicit Layer(const std::vector<int64_t>& weight_shape, bool has_bias = true) {
    constexpr double max_layer_weights = 1U << 31;
    double count = 1;
    for (const int64_t extent : weight_shape) count *= static_cast<double>(extent);
    if (count > max_layer_weights) {
      throw input_error(
          "a layer of shape {} has more than the limit of {} weights. Make it narrower",
          weight_shape, max_layer_weights);
    }
    const double bound = 1 / std::sqrt(count / static_cast<double>(weight_shape[0]));
    weight = at::empty(weight_shape).uniform_(-bound, bound).set_requires_grad(true);
    if (has_bias)
      bias = at::empty({weight_shape[0]}).uniform_(-bound, bound).set_requires_grad(true);
  }

  void list_parameters(const std::string& name, std::vector<Weight>& parameters) const {
    parameters.push_back({name + ".weight", weight});
    if (bias.defined()) parameters.push_back({name + ".bias", bias, false});
  }

  at::Tensor weight;
  at::Tensor bias;
};

struct DenseLayers {
  DenseLayers(const Settings& settings, int64_t inputs, int64_t outputs)
      : activation(nn::parse_activation(settings.choice("activation"))),
        dropout(settings.probability("dropout")) {
    std::vector<int64_t> widths = settings.sizes("hidden");
    if (widths.empty() && dropout > 0) settings.refuse("dropout", "0 when hidden is empty");
    widths.push_back(outputs);
    for (const int64_t width : widths) {
      layers.emplace_back(std::vector{width, inputs});
      inputs = width;
    }
  }

  [[nodiscard]] at::Tensor forward(at::Tensor values, bool training) const {
    for (const Layer& layer : layers) {
      values = at::linear(values, layer.weight, layer.bias);
      if (&layer != &layers.back())
        values = at::dropout(activate(values, activation), dropout, training);
    }
    return values;
  }

  void list_parameters(std::vector<Weight>& parameters) const {
    for (size_t i = 0; i < layers.size(); ++i) {
      layers[i].list_parameters(fmt::format("layers.{}", i), parameters);
    }
  }

  std::vector<Layer> layers;
  nn::Activation activation;
  double dropout;
};

}  // namespace trainhost::feedforward
