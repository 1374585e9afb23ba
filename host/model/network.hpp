// The model on its device, with its trainable weights and gradients in two flat buffers.
#pragma once

#include <memory>
#include <trainhost/torch/model.hpp>
#include <unordered_map>
#include <vector>

#include "base/errors.hpp"
#include "base/interfaces/bundled_model.hpp"
#include "host/model/device.hpp"
#include "host/model/evaluation_weights.hpp"

namespace trainhost {

struct Parameter : Weight {
  int64_t offset = 0;  ///< in the flat buffers
  at::Tensor gradient;
  bool has_gradient = false;  ///< in the current update
  double rate = 0;            ///< of the current update
};

class Network {
 public:
  /// Freezes and places the model. With `loads_weights`, its weights are left for ModelFiles::load.
  /// With `may_thaw`, the parameters that the settings freeze get a place in the flat buffers too.
  Network(std::string name, std::unique_ptr<Model> model, const ModelSettings& settings,
          const Device& device, bool loads_weights, bool trains, bool may_thaw);

  [[nodiscard]] Model& model() const { return *model_; }
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  /// By its name or an alias. Throws an Error with TRAINHOST_NOT_FOUND.
  [[nodiscard]] const Parameter& parameter(std::string_view name) const;
  /// Those in the flat buffers, by offset. One that does not require grad is frozen for now.
  [[nodiscard]] const std::vector<Parameter*>& trainable() const { return trainable_; }
  [[nodiscard]] const std::vector<Weight>& buffers() const { return buffers_; }
  [[nodiscard]] const at::Tensor& flat_weights() const { return flat_weights_; }
  [[nodiscard]] const at::Tensor& flat_gradients() const { return flat_gradients_; }
  /// The part of a flat buffer that belongs to a parameter, in its shape.
  [[nodiscard]] static at::Tensor part_of(const at::Tensor& flat, const Parameter& parameter);

  /// Parameters and buffers under all their saved names. A checkpoint has the evaluation weights.
  [[nodiscard]] std::vector<NamedTensor> saved_tensors(bool for_checkpoint = false) const;
  /// Gives every rank the buffers of rank 0, since batch norm's statistics drift apart.
  void broadcast_buffers(World& world) const;

  /// Runs `body(Model&)`, naming the model in any failure or crash.
  template <class Body>
  auto call(const char* activity, Body&& body) const {
    const signals::Calling calling(name_.c_str(), activity);
    try {
      return body(*model_);
    } catch (const std::exception& error) {
      throw Error(name_ + " failed during " + activity + ": " + message_of(error));
    }
  }

  /// As MeasuringModel::measure_sums, if there are measure_names.
  [[nodiscard]] std::vector<double> measure_sums() const { return measuring_->measure_sums(); }

  EvaluationWeights evaluation_weights;
  std::vector<std::string> measure_names;  ///< what the model measures beside the loss

 private:
  [[nodiscard]] std::vector<at::Tensor> freeze(const ListSetting& patterns);
  void place(bool keeps_values, bool needs_gradients);

  std::string name_;
  Device device_;
  std::unique_ptr<Model> model_;
  const MeasuringModel* measuring_ = dynamic_cast<const MeasuringModel*>(model_.get());
  std::vector<Parameter> parameters_;
  std::unordered_map<std::string_view, const Parameter*> by_name_;
  std::vector<Parameter*> trainable_;
  std::vector<Weight> buffers_;
  at::Tensor flat_weights_, flat_gradients_;
};

}  // namespace trainhost
