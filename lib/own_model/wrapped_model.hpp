// A Model around a forward function that was written without trainhost in mind.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "lib/tasks/loss/objective.hpp"

namespace trainhost {

/// Each tensor once, under its first name; a tied tensor's other names become aliases.
/// `layer_norms` holds the paths of the LayerNorm modules, whose weights do not decay.
std::vector<Weight> as_weights(const std::vector<NamedTensor>& tensors,
                               const std::set<std::string>& layer_norms = {});

/// It finds out by trial whether forward returns a loss, logits or both, and scores them.
/// A subclass implements `run`, and its constructor calls `try_on_data` once that works.
class WrappedModel : public Model {
 public:
  [[nodiscard]] Task task() const final { return objective_.task(); }
  [[nodiscard]] std::string config() const final;
  [[nodiscard]] int64_t count_targets(const Batch& batch) const final;
  [[nodiscard]] Output forward(const Batch& batch, const Pass& pass) final;
  void moved_to(at::Device device) override;

 protected:
  struct Trial {
    std::string model_name;  ///< for errors
    bool takes_labels = false;
    int64_t rows = 2;
    bool needs_equal_lengths = false;  ///< then the shortest text is tried as well as the longest
  };

  WrappedModel(const Host& host, const ModelContext& context) : objective_(host, context) {}

  /// The tensors that forward returns, named by their keys where they have any.
  [[nodiscard]] virtual std::vector<NamedTensor> run(const Batch& batch, bool training) = 0;

  /// Runs the model on the first rows and on the most extreme ones, so that what does not fit is
  /// refused before training.
  void try_on_data(const Host& host, const ModelContext& context, Trial trial);

  Objective objective_;
  Json config_;                        ///< config.json, less the objective's keys
  std::vector<at::Tensor> constants_;  ///< tensors that are neither parameters nor saved buffers

 private:
  std::vector<NamedTensor> evaluate(const Batch& batch);
  std::vector<NamedTensor> evaluate_or_refuse(const Batch& batch, const std::string& rows_name);
  void find_outputs(const std::vector<NamedTensor>& results, const Batch& sample);
  void find_class_axis(const Split& split, const Batch& sample, const at::Tensor& logits);
  bool loss_normalizes_last_axis(const Batch& sample);
  void choose_loss(const Host& host, const ModelContext& context, const Batch& sample);
  bool learns_to_copy(const Batch& sample);

  Trial trial_;
  std::optional<size_t> loss_at_, logits_at_;  ///< among the results of `run`
  int64_t logits_rank_ = 0;
  bool uses_own_loss_ = false;
  std::vector<at::Tensor> state_to_restore_;
  bool evaluation_writes_state_ = false;
};

}  // namespace trainhost
