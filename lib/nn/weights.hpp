// Makes layers, and keeps their parameters in order under their names in transformers.
#pragma once

#include <unistd.h>

#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "base/errors.hpp"
#include "lib/nn/adapter.hpp"
#include "lib/nn/norm.hpp"

namespace trainhost::nn {

inline double machine_memory() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// The order of the calls is that of the parameters, which decides their initial values. Make
/// several in a braced list, because a function's arguments are evaluated in any order.
class Weights {
 public:
  /// Matrices start normal around 0 with this deviation, biases at 0 and norm gains at 1.
  explicit Weights(double deviation) : deviation_(deviation) {}

  /// With an adapter, only its weights are trainable. Set it before any layer is made.
  std::optional<Adapter> adapter;
  /// Whether the adapter trains one of two tied matrices, which then start as equals.
  bool has_split_tie = false;

  /// `may_narrow` lets a frozen one have the adapter's base type.
  at::Tensor parameter(const std::string& name, at::IntArrayRef shape, double mean,
                       double deviation, bool may_narrow = false) {
    const bool trains =
        !adapter || name.find(".lora_") != std::string::npos || adapter->saves(name);
    const at::ScalarType type = trains || !may_narrow ? at::kFloat : adapter->base_type();
    bytes_ += static_cast<double>(c10::multiply_integers(shape)) * c10::elementSize(type);
    if (bytes_ > machine_memory()) {
      throw input_error(
          "the model's weights pass this machine's {:.1f} GB of memory at {}. Check the "
          "sizes in its config.json, or use a smaller model",
          machine_memory() / 1e9, name);
    }
    at::Tensor tensor = at::empty(shape, type).requires_grad_(trains);
    weights_.push_back({.name = name, .tensor = tensor, .decays = shape.size() > 1});
    distributions_.push_back({mean, deviation});
    return tensor;
  }

  at::Tensor embedding(const std::string& name, int64_t count, int64_t width) {
    if (adapter) adapter->targets(name);  // refuses it
    const bool is_of_tokens = weights_.empty();
    return parameter(name + ".weight", {count, width}, 0, deviation_, is_of_tokens);
  }

  LinearPtr linear(const std::string& name, int64_t inputs, int64_t outputs, bool has_bias) {
    return wrap(name, Dense{parameter(name + ".weight", {outputs, inputs}, 0, deviation_, true),
                            has_bias ? parameter(name + ".bias", {outputs}, 0, 0) : at::Tensor()});
  }

  /// GPT-2's linear layer. `gain` scales the deviation.
  LinearPtr conv1d(const std::string& name, int64_t inputs, int64_t outputs, double gain = 1) {
    return wrap(name,
                Dense{parameter(name + ".weight", {inputs, outputs}, 0, deviation_ * gain, true),
                      parameter(name + ".bias", {outputs}, 0, 0), /*inputs_first=*/true});
  }

  /// The output layer, which shares the token embedding's matrix if it is tied.
  LinearPtr head(const at::Tensor& token_embedding, bool is_tied) {
    has_split_tie =
        is_tied && adapter && (adapter->saves("lm_head.weight") || token_embedding.requires_grad());
    if (is_tied && !has_split_tie) return wrap("lm_head", Dense(token_embedding));
    return linear("lm_head", token_embedding.size(1), token_embedding.size(0), /*has_bias=*/false);
  }

  Norm layer_norm(const std::string& name, int64_t width, double epsilon) {
    return {parameter(name + ".weight", {width}, 1, 0), parameter(name + ".bias", {width}, 0, 0),
            epsilon};
  }

  Norm rms_norm(const std::string& name, int64_t width, double epsilon, float offset = 0) {
    return {parameter(name + ".weight", {width}, 1 - offset, 0), at::Tensor(), epsilon, offset};
  }

  /// Until this is called, the tensors hold no values and take no memory.
  void initialize() const {
    for (size_t i = 0; i < weights_.size(); ++i) {
      const auto [mean, deviation] = distributions_[i];
      if (deviation > 0) {
        weights_[i].tensor.detach().normal_(mean, deviation);
      } else {
        weights_[i].tensor.detach().fill_(mean);
      }
    }
  }

  [[nodiscard]] const std::vector<Weight>& list() const { return weights_; }

 private:
  struct Distribution {
    double mean, deviation;
  };

  [[nodiscard]] LinearPtr wrap(const std::string& name, Dense layer) {
    if (!adapter || !adapter->targets(name)) return std::make_shared<Dense>(std::move(layer));
    at::Tensor down = parameter(name + ".lora_A.weight", {adapter->rank(), layer.inputs()}, 0, 0);
    at::Tensor up = parameter(name + ".lora_B.weight", {layer.outputs(), adapter->rank()}, 0, 0);
    return adapter->wrap(std::move(layer), std::move(down), std::move(up));
  }

  double deviation_;
  double bytes_ = 0;
  std::vector<Weight> weights_;
  std::vector<Distribution> distributions_;  ///< of each weight's initial values
};

}  // namespace trainhost::nn
