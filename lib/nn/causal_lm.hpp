// A decoder as a model that the host trains to predict the next token.
#pragma once

#include <memory>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "lib/nn/config.hpp"
#include "lib/nn/decoder.hpp"
#include "lib/nn/weights.hpp"

namespace trainhost {

/// What a plugin makes of a config.json.
struct Architecture {
  std::string model_type;
  std::string class_name;  ///< in transformers
  /// What the names of all weights but the head's start with. Files of the bare decoder lack it.
  std::string prefix;
  /// How the names end of the constants that older files store beside the weights.
  std::vector<std::string> stored_constants;
  Decoder decoder;
  Weights weights;
};

using Describe = Architecture (*)(const ModelConfig& config, const std::string& type);

/// With `is_tuned`, evaluation takes the tuned kernels where it can. For training the host decides.
std::unique_ptr<Model> make_causal_lm(Describe describe, const ModelContext& context,
                                      bool is_tuned);

/// The plugin class for the models that `describe` knows.
template <Describe describe>
struct CausalLmPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Model> build(const ModelContext& context) const {
    return make_causal_lm(describe, context, host.argument("tuned_kernels").boolean());
  }
  static const void* extension(std::string_view id) { return model_extension<CausalLmPlugin>(id); }
};

}  // namespace trainhost
