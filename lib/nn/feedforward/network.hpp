// What mlp and cnn share: fitting themselves to the data, the scaling, the loss and the config.
#pragma once

#include "lib/nn/feedforward/scaling.hpp"
#include "lib/nn/feedforward/settings.hpp"
#include "lib/tasks/loss/objective.hpp"

namespace trainhost::feedforward {

/// Flat rows stand in for any shape of their length; other shapes must agree.
bool is_same_layout(at::IntArrayRef first, at::IntArrayRef second);

class Network : public Model {
 public:
  [[nodiscard]] Task task() const override { return objective_.task(); }
  [[nodiscard]] std::vector<Weight> buffers() override;
  [[nodiscard]] std::string config() const override { return dump_json(settings_.all()); }
  [[nodiscard]] int64_t count_targets(const Batch& batch) const override {
    return objective_.count_targets(batch);
  }
  [[nodiscard]] Output forward(const Batch& batch, const Pass& pass) final;

 protected:
  /// Takes the shape of a sample and the number of outputs from the data, unless they are saved.
  Network(const std::vector<Setting>& settings, Host host, const ModelContext& context);

  /// The subclass's constructor calls it once `arrange` works.
  void fit_input_scaling(const ModelContext& context, int64_t groups);

  [[nodiscard]] at::Tensor scaled_inputs(const Batch& batch) const;
  /// The labels at the precision that the target scaling takes.
  [[nodiscard]] const at::Tensor& targets_of(const Batch& batch) const;

  /// The inputs as the first layer takes them, with the scaling's groups on the second axis.
  [[nodiscard]] virtual at::Tensor arrange(const at::Tensor& inputs) const = 0;
  [[nodiscard]] virtual at::Tensor run_layers(at::Tensor values, bool training) = 0;

  Settings settings_;
  Objective objective_;
  std::vector<int64_t> input_shape_;
  int64_t outputs_;
  Scaling input_scaling_{"", "none", 0};
  Scaling target_scaling_{"", "none", 0};
  /// Whether the gradient is that of the error in scaled units, which no target's unit can change.
  bool learns_scaled_targets_ = false;

 private:
  [[nodiscard]] const at::Tensor& unscaled_inputs(const Batch& batch) const;
  [[nodiscard]] at::Tensor squared_error(const at::Tensor& outputs, const Batch& batch) const;
};

}  // namespace trainhost::feedforward
