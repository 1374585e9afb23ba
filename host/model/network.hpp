// The model on its device, with its trainable weights and gradients in two flat buffers.
#pragma once

#include <filesystem>
#include <memory>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "host/data/run_data.hpp"
#include "host/model/model_source.hpp"
#include "host/runtime/device.hpp"

namespace trainhost {

struct Parameter : Weight {
  int64_t offset = 0;  ///< in the flat buffers
  at::Tensor gradient;
  bool has_gradient = false;  ///< in the current update
};

class Network {
 public:
  /// Builds the model, freezes and places it. With `awaits_weights`, load_weights must follow.
  Network(const Settings& settings, const ModelSource& source, const RunData& data,
          bool awaits_weights, const Device& device, PluginSet& plugins);

  [[nodiscard]] Model& model() const { return *model_; }
  [[nodiscard]] const Device& device() const { return device_; }
  /// What is saved as config.json.
  [[nodiscard]] const Json& config() const { return config_; }

  [[nodiscard]] std::vector<Parameter>& parameters() { return parameters_; }
  /// In the order of their offsets.
  [[nodiscard]] const std::vector<Parameter*>& trainable() const { return trainable_; }
  [[nodiscard]] const std::vector<Weight>& buffers() const { return buffers_; }
  [[nodiscard]] const at::Tensor& flat_weights() const { return flat_weights_; }
  [[nodiscard]] const at::Tensor& flat_gradients() const { return flat_gradients_; }
  /// The part of a flat buffer that belongs to a parameter, in its shape.
  [[nodiscard]] static at::Tensor part_of(const at::Tensor& flat, const Parameter& parameter);

  /// Parameters and buffers under all their saved names.
  [[nodiscard]] std::vector<NamedTensor> saved_tensors() const;
  /// From a .safetensors file, or a folder with model.safetensors or its shards. All must be there.
  void load_weights(const std::filesystem::path& place);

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

 private:
  void freeze(const Settings& settings);
  void place(bool keeps_values, bool needs_gradients);

  std::string name_;
  Device device_;
  std::unique_ptr<Model> model_;
  Json config_;
  std::pair<int64_t, int64_t> grown_vocabulary_;
  std::vector<Parameter> parameters_;
  std::vector<Parameter*> trainable_;
  std::vector<Weight> buffers_;
  at::Tensor flat_weights_, flat_gradients_;
};

}  // namespace trainhost
