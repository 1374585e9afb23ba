// Makes a model plugin of a torch::nn::Module:
//
//   struct Net : torch::nn::Module {
//     torch::nn::Linear layer;
//     explicit Net(trainhost::ModuleSetup& setup)
//         : layer(register_module("layer", torch::nn::Linear(setup.features(), setup.outputs())))
//         {}
//     torch::Tensor forward(const torch::Tensor& x) { return layer(x); }
//   };
//   TRAINHOST_PLUGIN(trainhost::ModulePlugin<Net>, {.id = "net", .provides = "model:net"})
//
// forward takes the data's one input column, or a `const trainhost::Batch&` with all of them. It
// returns logits, or its mean loss as a scalar. The constructor's argument is optional.
#pragma once

#include <torch/nn/module.h>
#include <torch/nn/modules/normalization.h>

#include <memory>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "model.hpp"
#include "module_extension.hpp"

namespace trainhost {
namespace detail {

template <class Net>
class ModuleOf final : public AnyModule {
  static constexpr bool has_batch_argument =
      requires(Net& net, const Batch& all) { net.forward(all); };

 public:
  explicit ModuleOf([[maybe_unused]] ModuleSetup& setup) {
    if constexpr (std::is_constructible_v<Net, ModuleSetup&>) {
      net_ = std::make_shared<Net>(setup);
    } else {
      net_ = std::make_shared<Net>();
    }
  }

  [[nodiscard]] bool takes_batch() const override { return has_batch_argument; }

  at::Tensor forward(const Batch& batch, const at::Tensor& input, bool training) override {
    if (net_->is_training() != training) net_->train(training);
    if constexpr (has_batch_argument) {
      return net_->forward(batch);
    } else {
      return net_->forward(at::Tensor(input));
    }
  }

  std::vector<NamedTensor> parameters() override { return listed(net_->named_parameters()); }
  std::vector<NamedTensor> buffers() override { return listed(net_->named_buffers()); }

  std::set<std::string> layer_norms() override {
    std::set<std::string> paths;
    for (const auto& module : net_->named_modules()) {
      if (module.value()->template as<torch::nn::LayerNorm>()) paths.insert(module.key());
    }
    return paths;
  }

 private:
  static std::vector<NamedTensor> listed(const torch::OrderedDict<std::string, at::Tensor>& all) {
    std::vector<NamedTensor> tensors;
    for (const auto& each : all) tensors.push_back({each.key(), each.value()});
    return tensors;
  }

  std::shared_ptr<Net> net_;
};

}  // namespace detail

/// The class to give TRAINHOST_PLUGIN.
template <class Net>
struct ModulePlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Model> build(const ModelContext& context) const {
    const auto& table = host.extension<detail::ModuleExtension>(detail::module_extension_id);
    return table.build(host, context, [](ModuleSetup& setup) -> std::unique_ptr<detail::AnyModule> {
      return std::make_unique<detail::ModuleOf<Net>>(setup);
    });
  }
  static const void* extension(std::string_view id) { return model_extension<ModulePlugin>(id); }
};

}  // namespace trainhost
