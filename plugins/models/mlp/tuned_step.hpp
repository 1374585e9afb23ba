// The forward and backward pass of dense layers, by hand. At these sizes autograd's bookkeeping
// costs more than the arithmetic.
#pragma once

#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>

#include "lib/nn/feedforward/dense.hpp"
#include "lib/nn/feedforward/scaling.hpp"
#include "lib/nn/linear.hpp"
#include "lib/tasks/loss/objective.hpp"

namespace trainhost::feedforward {

class TunedStep {
 public:
  using Done = std::function<void(const at::Tensor& parameter)>;

  TunedStep(const DenseLayers& dense, const Scaling& target_scaling, bool learns_scaled_targets,
            Loss loss)
      : dense_(dense),
        target_scaling_(target_scaling),
        learns_scaled_targets_(learns_scaled_targets),
        loss_(loss),
        saved_(dense.layers.size()) {
    for (const Layer& layer : dense.layers) linears_.emplace_back(layer.weight, layer.bias);
  }

  /// Whether `run` can take these labels on this processor.
  [[nodiscard]] bool can_run(const at::Tensor& labels) const {
    if (kernels_ == nullptr || !labels.is_cpu() || !labels.is_contiguous()) return false;
    const int64_t outputs = dense_.layers.back().weight.size(0);
    if (loss_ != Loss::cross_entropy) return labels.numel() == labels.size(0) * outputs;
    return labels.numel() == labels.size(0) && are_class_numbers(labels, outputs);
  }

  /// As Model::accumulate_gradients. `inputs` are scaled already. Dropout draws the same random
  /// numbers as on the plain path.
  double run(const at::Tensor& inputs, const at::Tensor& labels, const Pass& pass, double scale,
             const Done& done) {
    const c10::AutoGradMode no_graph(false);
    forward(inputs.contiguous(), pass.training);
    const at::Tensor& outputs = saved_.back().outputs;
    const auto factor = static_cast<float>(scale);
    double loss = 0;
    switch (loss_) {
      case Loss::cross_entropy:
        loss = cross_entropy(outputs, labels, static_cast<float>(pass.label_smoothing), factor);
        break;
      case Loss::mse: loss = squared_error(outputs, labels, factor); break;
      case Loss::bce: loss = binary_cross_entropy(outputs, labels.to(at::kFloat), factor); break;
    }
    backward(outputs, done);
    return loss;
  }

 private:
  /// What the backward pass needs of one layer.
  struct Saved {
    at::Tensor inputs;
    at::Tensor outputs;    ///< before the activation
    at::Tensor activated;  ///< before dropout
    at::Tensor kept;       ///< dropout's factors, if it is on
  };

  static bool is_trained(const Layer& layer) {
    return layer.weight.requires_grad() || layer.bias.requires_grad();
  }

  void forward(at::Tensor values, bool training) {
    for (size_t i = 0; i < saved_.size(); ++i) {
      Saved& saved = saved_[i];
      saved = {values, at::empty({values.size(0), linears_[i].outputs()})};
      linears_[i].tuned_forward(nn::view(saved.outputs), nn::view(values), {}, pass_);
      if (i + 1 == saved_.size()) break;
      values = saved.activated = activate(saved.outputs, dense_.activation);
      if (training && dense_.dropout > 0) {
        saved.kept = at::empty_like(values).bernoulli_(1 - dense_.dropout).div_(1 - dense_.dropout);
        values = values * saved.kept;
      }
    }
  }

  void backward(at::Tensor gradient, const Done& done) {
    const size_t lowest = std::ranges::find_if(dense_.layers, is_trained) - dense_.layers.begin();
    for (size_t i = saved_.size(); i-- > lowest;) {
      const Layer& layer = dense_.layers[i];
      linears_[i].add_gradients(nn::view(saved_[i].inputs), nn::view(gradient), pass_);
      if (layer.bias.requires_grad()) done(layer.bias);
      if (layer.weight.requires_grad()) done(layer.weight);
      if (i == lowest) break;
      const at::Tensor d_inputs = at::empty_like(saved_[i].inputs);
      linears_[i].tuned_backward(nn::view(d_inputs), nn::view(gradient), {}, pass_);
      gradient = through_activation(d_inputs, saved_[i - 1]);
    }
  }

  [[nodiscard]] at::Tensor through_activation(const at::Tensor& gradient,
                                              const Saved& saved) const {
    if (saved.kept.defined()) gradient.mul_(saved.kept);
    switch (dense_.activation) {
      case nn::Activation::gelu: return at::gelu_backward(gradient, saved.outputs);
      case nn::Activation::silu: return at::silu_backward(gradient, saved.outputs);
      case nn::Activation::tanh: return at::tanh_backward(gradient, saved.activated);
      default: return at::threshold_backward(gradient, saved.activated, 0);
    }
  }

  // Each returns the summed loss, and turns `outputs` into the gradient of that times `scale`.
  double cross_entropy(const at::Tensor& outputs, const at::Tensor& labels, float smoothing,
                       float scale) {
    const kernels::Matrix logits = nn::view(outputs);
    const std::span classes(labels.const_data_ptr<int64_t>(), logits.rows);
    // The kernel needs a class for every row, so unlabelled rows borrow one and are then cleared.
    targets_.assign(classes.begin(), classes.end());
    std::ranges::replace(targets_, ignored_label, 0);
    losses_.resize(logits.rows);
    kernels_->cross_entropy({logits, targets_.data(), losses_.data(), smoothing, scale});
    double loss = 0;
    for (int64_t row = 0; row < logits.rows; ++row) {
      if (classes[row] != ignored_label) loss += losses_[row];
      if (classes[row] == ignored_label || scale == 0)
        std::fill_n(logits.row(row), logits.columns, 0.F);
    }
    return loss;
  }

  [[nodiscard]] double squared_error(const at::Tensor& outputs, const at::Tensor& labels,
                                     float scale) const {
    if (learns_scaled_targets_) {
      outputs.sub_(target_scaling_.apply(labels.view_as(outputs)));
      const auto loss = (outputs * target_scaling_.spread()).square().sum().item<double>();
      outputs.mul_(2 * scale);
      return loss;
    }
    const at::Tensor errors =
        target_scaling_.undo(outputs) - labels.to(at::kFloat).view_as(outputs);
    outputs.copy_(errors).mul_(2 * scale);
    if (target_scaling_.is_on()) outputs.mul_(target_scaling_.spread());
    return errors.square().sum().item<double>();
  }

  static double binary_cross_entropy(const at::Tensor& outputs, const at::Tensor& labels,
                                     float scale) {
    auto* values = outputs.data_ptr<float>();
    const auto* targets = labels.const_data_ptr<float>();
    double loss = 0;
    for (int64_t i = 0; i < outputs.numel(); ++i) {
      const float logit = std::exchange(values[i], 0);
      if (targets[i] == ignored_label) continue;
      loss += std::max(logit, 0.F) - logit * targets[i] + std::log1p(std::exp(-std::abs(logit)));
      values[i] = (1 / (1 + std::exp(-logit)) - targets[i]) * scale;
    }
    return loss;
  }

  const DenseLayers& dense_;
  const Scaling& target_scaling_;
  bool learns_scaled_targets_;  ///< as in Network
  Loss loss_;
  const kernels::Kernels* kernels_ = kernels::best_kernels();
  std::vector<nn::Dense> linears_;  ///< the tuned form of each of dense_.layers
  nn::TunedPass pass_;
  std::vector<Saved> saved_;
  std::vector<int64_t> targets_;
  std::vector<float> losses_;
};

}  // namespace trainhost::feedforward
