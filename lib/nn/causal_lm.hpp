// A decoder as a model that the host trains to predict the next token.
#pragma once

#include <memory>
#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

#include "lib/nn/config.hpp"
#include "lib/nn/decoder.hpp"
#include "lib/nn/weights.hpp"

namespace trainhost::nn {

/// What a family makes of a config.json.
struct Architecture {
  std::string class_name;  ///< in transformers
  /// What the names of all weights but the head's start with. Files of the bare decoder lack it.
  std::string prefix;
  /// How the names end of the constants that older files store beside the weights.
  std::vector<std::string> stored_constants;
  Decoder decoder;
};

struct Family {
  /// Reads the config of a model_type, and makes its layers from `weights`: the token embedding
  /// first.
  Architecture (*build)(const ModelConfig& config, const std::string& type, Weights& weights);
  const char* lora_targets;  ///< PEFT's default, with spaces between the names
};

std::unique_ptr<Model> make_causal_lm(const Family& family, const Host& host,
                                      const ModelContext& context);

/// The class to give TRAINHOST_PLUGIN.
template <const Family& family>
struct CausalLmPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Model> build(const ModelContext& context) const {
    return make_causal_lm(family, host, context);
  }
  static const void* extension(std::string_view id) { return model_extension<CausalLmPlugin>(id); }
};

}  // namespace trainhost::nn
