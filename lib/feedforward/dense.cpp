#include "lib/feedforward/dense.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace trainhost::feedforward {
namespace {

constexpr double max_layer_weights = 1U << 31;

Activation parse_activation(const std::string& name) {
  if (name == "gelu") return Activation::gelu;
  if (name == "silu") return Activation::silu;
  return name == "tanh" ? Activation::tanh : Activation::relu;
}

}  // namespace

at::Tensor activate(const at::Tensor& values, Activation activation) {
  switch (activation) {
    case Activation::gelu: return at::gelu(values);
    case Activation::silu: return at::silu(values);
    case Activation::tanh: return at::tanh(values);
    default: return at::relu(values);
  }
}

Layer::Layer(const std::vector<int64_t>& weight_shape, bool has_bias) {
  double count = 1;
  for (const int64_t extent : weight_shape) count *= static_cast<double>(extent);
  if (count > max_layer_weights) {
    throw InputError(
        fmt::format("a layer of shape {} has more than the limit of {} weights. Make it narrower",
                    weight_shape, max_layer_weights));
  }
  const double bound = 1 / std::sqrt(count / static_cast<double>(weight_shape[0]));
  weight = at::empty(weight_shape).uniform_(-bound, bound).set_requires_grad(true);
  if (has_bias) bias = at::empty({weight_shape[0]}).uniform_(-bound, bound).set_requires_grad(true);
}

void Layer::list_parameters(const std::string& name, std::vector<Weight>& parameters) const {
  parameters.push_back({name + ".weight", weight});
  if (bias.defined()) parameters.push_back({name + ".bias", bias, false});
}

DenseLayers::DenseLayers(const Settings& settings, int64_t inputs, int64_t outputs)
    : activation(parse_activation(settings.choice("activation"))),
      dropout(settings.probability("dropout")) {
  std::vector<int64_t> widths = settings.sizes("hidden");
  if (widths.empty() && dropout > 0) settings.refuse("dropout", "0 when hidden is empty");
  widths.push_back(outputs);
  for (const int64_t width : widths) {
    layers.emplace_back(std::vector{width, inputs});
    inputs = width;
  }
}

at::Tensor DenseLayers::forward(at::Tensor values, bool training) const {
  for (const Layer& layer : layers) {
    values = at::linear(values, layer.weight, layer.bias);
    if (&layer != &layers.back())
      values = at::dropout(activate(values, activation), dropout, training);
  }
  return values;
}

void DenseLayers::list_parameters(std::vector<Weight>& parameters) const {
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].list_parameters(fmt::format("layers.{}", i), parameters);
  }
}

}  // namespace trainhost::feedforward
