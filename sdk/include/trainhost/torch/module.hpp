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

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "adapter.hpp"
#include "columns.hpp"
#include "model.hpp"
#include "weights.hpp"

namespace trainhost {

/// What a module's constructor may ask. Every answer is saved in config.json and given again when
/// that folder is the model_name_or_path, so the module comes back with the same sizes.
class ModuleSetup {
 public:
  ModuleSetup(Host host, const ModelContext& context) : host_(host), context_(&context) {
    if (const std::string loss = named_loss(host); !loss.empty())
      answers_["loss"] = '"' + loss + '"';
  }

  /// One of the plugin's declared options: a member of the run file's "model".
  [[nodiscard]] Value option(const char* name) {
    const bool is_saved = !host_.argument("model")[name].is_set() && saved(name).is_set();
    Value value = is_saved ? saved(name) : host_.option(name);
    answers_[name] = value.json();
    return value;
  }

  /// How many numbers each row of the input column has.
  [[nodiscard]] int64_t features() {
    return remember("num_features", [&] {
      const Batch row = read_rows(first_split(*context_), 0, 1);
      return ColumnMatch({{"x"}}, row, {nullptr, ""}).gather(row).front().numel();
    });
  }

  /// How many outputs the labels need: one for each class, or for each number.
  [[nodiscard]] int64_t outputs() {
    return remember("num_outputs", [&] {
      const Split& split = first_split(*context_);
      const at::Tensor labels = read_rows(split, 0, 1).at("labels");
      const bool is_class = Objective(host_, *context_).loss() == Loss::cross_entropy;
      if (!is_class || labels.is_floating_point()) return labels.numel();
      int64_t classes = declared_label_count(split);
      if (classes > 0) return classes;
      survey(split, [&](const Batch& batch, int64_t /*first_row*/) {
        classes = std::max(classes, batch.at("labels").max().item<int64_t>() + 1);
      });
      return classes;
    });
  }

  [[nodiscard]] const ModelContext& context() const { return *context_; }

  [[nodiscard]] std::string config() const {
    std::string json = R"({"model_type": ")" + context_->type + '"';
    for (const auto& [name, value] : answers_) json += ", \"" + name + "\": " + value;
    return json + "}";
  }

 private:
  [[nodiscard]] Value saved(const char* name) const { return host_.model_config()[name]; }

  template <class Measure>
  int64_t remember(const char* name, Measure measure) {
    const int64_t value = saved(name).is_set() ? saved(name).integer() : measure();
    answers_[name] = std::to_string(value);
    return value;
  }

  Host host_;
  const ModelContext* context_;
  std::map<std::string, std::string> answers_;
};

template <class Net>
class ModuleModel final : public Adapter {
  static constexpr bool takes_batch = requires(Net& net, const Batch& all) { net.forward(all); };

 public:
  ModuleModel(Host host, const ModelContext& context) {
    ModuleSetup setup(host, context);
    if constexpr (std::is_constructible_v<Net, ModuleSetup&>) {
      net_ = std::make_shared<Net>(setup);
    } else {
      net_ = std::make_shared<Net>();
    }
    config_ = setup.config();
    if constexpr (!takes_batch) {
      const Batch row = read_rows(first_split(context), 0, 1);
      input_.emplace(ColumnMatch({{"x"}}, row, {nullptr, ""}));
    }
    rehearse(host, context, {.origin = "the model " + context.type, .takes_labels = takes_batch});
    if (has_classes_second()) config_.insert(1, R"("class_axis": 1, )");
  }

  [[nodiscard]] std::vector<Weight> parameters() override {
    std::set<std::string> layer_norms;
    for (const auto& module : net_->named_modules()) {
      if (module.value()->template as<torch::nn::LayerNorm>()) layer_norms.insert(module.key());
    }
    return as_weights(listed(net_->named_parameters()), layer_norms);
  }
  [[nodiscard]] std::vector<Weight> buffers() override {
    return as_weights(listed(net_->named_buffers()));
  }
  [[nodiscard]] std::string config() const override { return config_; }

 private:
  static std::vector<NamedTensor> listed(const torch::OrderedDict<std::string, at::Tensor>& all) {
    std::vector<NamedTensor> tensors;
    for (const auto& each : all) tensors.push_back({each.key(), each.value()});
    return tensors;
  }

  [[nodiscard]] std::vector<NamedTensor> run(const Batch& batch, bool training) override {
    if (net_->is_training() != training) net_->train(training);
    if constexpr (takes_batch) {
      return {{"", net_->forward(batch)}};
    } else {
      return {{"", net_->forward(input_->gather(batch).front())}};
    }
  }

  [[nodiscard]] std::vector<at::Tensor> state() override { return net_->buffers(); }

  std::shared_ptr<Net> net_;
  std::optional<ColumnMatch> input_;
  std::string config_;
};

/// The class to give TRAINHOST_PLUGIN.
template <class Net>
struct ModulePlugin {
  Host host;

  [[nodiscard]] std::unique_ptr<Model> build(const ModelContext& context) const {
    return std::make_unique<ModuleModel<Net>>(host, context);
  }
  static const void* extension(std::string_view id) { return model_extension<ModulePlugin>(id); }
};

}  // namespace trainhost
