// The class to give TRAINHOST_PLUGIN for a Model that is made from a Host and a ModelContext.
#pragma once

#include <trainhost/torch/model.hpp>

namespace trainhost {

template <class Built>
struct ModelPlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Model> build(const ModelContext& context) const {
    return std::make_unique<Built>(host, context);
  }
  static const void* extension(std::string_view id) { return model_extension<ModelPlugin>(id); }
};

}  // namespace trainhost
