// The forward and backward pass of dense layers, by hand. At these sizes autograd's bookkeeping
// costs more than the arithmetic.
#pragma once

#include <trainhost/torch/loss.hpp>

#include "lib/feedforward/dense.hpp"
#include "lib/feedforward/scaling.hpp"
#include "lib/kernels/kernels.hpp"

namespace trainhost::feedforward {

class TunedStep {
 public:
  using Done = std::function<void(const at::Tensor& parameter)>;

  TunedStep(const DenseLayers& dense, const Scaling& target_scaling, bool learns_scaled_targets,
            Loss loss);

  /// Whether `run` can take these labels on this processor.
  [[nodiscard]] bool can_run(const at::Tensor& labels) const;

  /// As Model::accumulate_gradients. `inputs` are scaled already. Dropout draws the same random
  /// numbers as on the plain path.
  double run(const at::Tensor& inputs, const at::Tensor& labels, const Pass& pass, double scale,
             const Done& done);

 private:
  /// What the backward pass needs of one layer.
  struct Saved {
    at::Tensor inputs;
    at::Tensor outputs;    ///< before the activation
    at::Tensor activated;  ///< before dropout
    at::Tensor kept;       ///< dropout's factors, if it is on
  };

  void forward(at::Tensor values, bool training);
  void backward(at::Tensor gradient, const Done& done);
  [[nodiscard]] at::Tensor through_activation(const at::Tensor& gradient, const Saved& saved) const;

  // Each returns the summed loss, and turns `outputs` into the gradient of that times `scale`.
  double cross_entropy(const at::Tensor& outputs, const at::Tensor& labels, float smoothing,
                       float scale);
  [[nodiscard]] double squared_error(const at::Tensor& outputs, const at::Tensor& labels,
                                     float scale) const;

  const DenseLayers& dense_;
  const Scaling& target_scaling_;
  bool learns_scaled_targets_;  ///< as in Network
  Loss loss_;
  const kernels::Kernels* kernels_ = kernels::best_kernels();
  std::vector<Saved> saved_;
  std::vector<int64_t> targets_;
  std::vector<float> losses_;
};

}  // namespace trainhost::feedforward
