#include "plugins/models/mlp/tuned_step.hpp"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>

#include "lib/feedforward/network.hpp"

namespace trainhost::feedforward {
namespace {

kernels::Matrix matrix(const at::Tensor& tensor) {
  return {tensor.data_ptr<float>(), tensor.size(0), tensor.size(1), tensor.size(1)};
}

bool is_trained(const Layer& layer) {
  return layer.weight.requires_grad() || layer.bias.requires_grad();
}

double binary_cross_entropy(const at::Tensor& outputs, const at::Tensor& labels, float scale) {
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

}  // namespace

TunedStep::TunedStep(const DenseLayers& dense, const Scaling& target_scaling,
                     bool learns_scaled_targets, Loss loss)
    : dense_(dense),
      target_scaling_(target_scaling),
      learns_scaled_targets_(learns_scaled_targets),
      loss_(loss),
      saved_(dense.layers.size()) {}

bool TunedStep::can_run(const at::Tensor& labels) const {
  if (kernels_ == nullptr || !labels.is_cpu() || !labels.is_contiguous()) return false;
  const int64_t outputs = dense_.layers.back().weight.size(0);
  if (loss_ != Loss::cross_entropy) return labels.numel() == labels.size(0) * outputs;
  return labels.numel() == labels.size(0) && are_class_numbers(labels, outputs);
}

double TunedStep::run(const at::Tensor& inputs, const at::Tensor& labels, const Pass& pass,
                      double scale, const Done& done) {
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

void TunedStep::forward(at::Tensor values, bool training) {
  for (size_t i = 0; i < saved_.size(); ++i) {
    const Layer& layer = dense_.layers[i];
    Saved& saved = saved_[i];
    saved = {values, at::empty({values.size(0), layer.weight.size(0)})};
    kernels_->multiply({.out = matrix(saved.outputs),
                        .left = {matrix(values)},
                        .right = {matrix(layer.weight), true},
                        .bias = layer.bias.const_data_ptr<float>()});
    if (i + 1 == saved_.size()) break;
    values = saved.activated = activate(saved.outputs, dense_.activation);
    if (training && dense_.dropout > 0) {
      saved.kept = at::empty_like(values).bernoulli_(1 - dense_.dropout).div_(1 - dense_.dropout);
      values = values * saved.kept;
    }
  }
}

void TunedStep::backward(at::Tensor gradient, const Done& done) {
  const size_t lowest = std::ranges::find_if(dense_.layers, is_trained) - dense_.layers.begin();
  for (size_t i = saved_.size(); i-- > lowest;) {
    const Layer& layer = dense_.layers[i];
    const kernels::Matrix d_outputs = matrix(gradient);
    if (layer.bias.requires_grad()) {
      kernels_->add_column_sums(layer.bias.grad().data_ptr<float>(), d_outputs);
      done(layer.bias);
    }
    if (layer.weight.requires_grad()) {
      const kernels::Matrix d_weight = matrix(layer.weight.grad());
      kernels_->multiply({.out = d_weight,
                          .left = {d_outputs, true},
                          .right = {matrix(saved_[i].inputs)},
                          .addend = d_weight});
      done(layer.weight);
    }
    if (i == lowest) break;
    const at::Tensor d_inputs = at::empty_like(saved_[i].inputs);
    kernels_->multiply(
        {.out = matrix(d_inputs), .left = {d_outputs}, .right = {matrix(layer.weight)}});
    gradient = through_activation(d_inputs, saved_[i - 1]);
  }
}

at::Tensor TunedStep::through_activation(const at::Tensor& gradient, const Saved& saved) const {
  if (saved.kept.defined()) gradient.mul_(saved.kept);
  switch (dense_.activation) {
    case Activation::gelu: return at::gelu_backward(gradient, saved.outputs);
    case Activation::silu: return at::silu_backward(gradient, saved.outputs);
    case Activation::tanh: return at::tanh_backward(gradient, saved.activated);
    default: return at::threshold_backward(gradient, saved.activated, 0);
  }
}

double TunedStep::cross_entropy(const at::Tensor& outputs, const at::Tensor& labels,
                                float smoothing, float scale) {
  const kernels::Matrix logits = matrix(outputs);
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

double TunedStep::squared_error(const at::Tensor& outputs, const at::Tensor& labels,
                                float scale) const {
  if (learns_scaled_targets_) {
    outputs.sub_(target_scaling_.apply(labels.view_as(outputs)));
    const auto loss = (outputs * target_scaling_.spread()).square().sum().item<double>();
    outputs.mul_(2 * scale);
    return loss;
  }
  const at::Tensor errors = target_scaling_.undo(outputs) - labels.to(at::kFloat).view_as(outputs);
  outputs.copy_(errors).mul_(2 * scale);
  if (target_scaling_.is_on()) outputs.mul_(target_scaling_.spread());
  return errors.square().sum().item<double>();
}

}  // namespace trainhost::feedforward
