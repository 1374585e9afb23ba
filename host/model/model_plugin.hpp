// Picks the model's plugin, and has it build the model.
#pragma once

#include <trainhost/torch/model.hpp>

#include "base/interfaces/pretrained.hpp"
#include "host/plugins/plugin_set.hpp"
#include "host/plugins/registry.hpp"

namespace trainhost {

struct ModelPlugin {
  ModelPlugin(const ModelSettings& settings, const ModelSource& source, PluginRegistry& registry);

  [[nodiscard]] std::unique_ptr<Model> build(const ModelSource& source, std::vector<Split> splits,
                                             PluginSet& plugins) const;
  /// Its type and its options, without secrets.
  [[nodiscard]] Json public_options() const;

  InstanceSpec spec;
  std::string type;  ///< "" for a model file
};

}  // namespace trainhost
