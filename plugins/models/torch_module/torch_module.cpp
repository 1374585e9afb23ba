// Makes a Model of the torch::nn::Module in a user's plugin. torch/module.hpp calls it.
#include <trainhost/torch/module_extension.hpp>

#include "lib/own_model/columns.hpp"
#include "lib/own_model/wrapped_model.hpp"
#include "lib/tasks/loss/splits.hpp"

namespace trainhost {
namespace {

/// For a forward with one argument.
ColumnMatch match_input(const Batch& sample) { return {{{"x"}}, sample, {nullptr, ""}}; }

/// Writes each answer into `config`.
class Setup final : public ModuleSetup {
 public:
  Setup(Host host, const ModelContext& context, const Objective& objective, Json& config)
      : host_(host), context_(context), objective_(objective), config_(config) {}

  Value option(const char* name) override {
    const bool is_saved = !host_.argument("model")[name].is_set() && saved(name).is_set();
    Value value = is_saved ? saved(name) : host_.option(name);
    config_[name] = Json::parse(value.json());
    return value;
  }

  int64_t features() override {
    return saved_or_measured("num_features", [&] {
      const Batch row = read_rows(first_split(context_), 0, 1);
      return match_input(row).gather(row).front().numel();
    });
  }

  int64_t outputs() override {
    return saved_or_measured("num_outputs",
                             [&] { return objective_.count_outputs(first_split(context_)); });
  }

  [[nodiscard]] const ModelContext& context() const override { return context_; }

 private:
  [[nodiscard]] Value saved(const char* name) const { return host_.model_config()[name]; }

  int64_t saved_or_measured(const char* name, const std::function<int64_t()>& measure) {
    const int64_t value = saved(name).is_set() ? saved(name).integer() : measure();
    config_[name] = value;
    return value;
  }

  Host host_;
  const ModelContext& context_;
  const Objective& objective_;
  Json& config_;
};

class ModuleModel final : public WrappedModel {
 public:
  ModuleModel(const Host& host, const ModelContext& context, detail::MakeModule make)
      : WrappedModel(host, context) {
    config_["model_type"] = context.type;
    Setup setup(host, context, objective_, config_);
    module_ = make(setup);
    if (!module_->takes_batch()) input_ = match_input(read_rows(first_split(context), 0, 1));
    try_on_data(host, context,
                {.model_name = "the model " + context.type, .takes_labels = !input_});
  }

  [[nodiscard]] std::vector<Weight> parameters() override {
    return as_weights(module_->parameters(), module_->layer_norms());
  }
  [[nodiscard]] std::vector<Weight> buffers() override { return as_weights(module_->buffers()); }

 private:
  [[nodiscard]] std::vector<NamedTensor> run(const Batch& batch, bool training) override {
    const at::Tensor input = input_ ? input_->gather(batch).front() : at::Tensor();
    return {{"", module_->forward(batch, input, training)}};
  }

  std::unique_ptr<detail::AnyModule> module_;
  std::optional<ColumnMatch> input_;
};

std::unique_ptr<Model> build(const Host& host, const ModelContext& context,
                             detail::MakeModule make) {
  return std::make_unique<ModuleModel>(host, context, make);
}

struct Plugin {
  Host host;

  static const void* extension(std::string_view id) {
    static constexpr detail::ModuleExtension table{sizeof(detail::ModuleExtension), build};
    return id == detail::module_extension_id ? &table : nullptr;
  }
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::Plugin,
    {.id = "torch_module",
     .version = TRAINHOST_VERSION,
     .description = "Runs the torch::nn::Module of a plugin made with torch/module.hpp",
     .provides = "extension:trainhost.module/1"})
