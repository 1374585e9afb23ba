// A multilayer perceptron.
#include "lib/nn/feedforward/dense.hpp"
#include "lib/nn/feedforward/network.hpp"
#include "lib/nn/model_plugin.hpp"
#include "plugins/models/mlp/tuned_step.hpp"

namespace trainhost::feedforward {
namespace {

class Mlp final : public Network {
 public:
  static std::vector<Setting> settings() { return with_shared_settings({}, "[128]"); }

  Mlp(Host host, const ModelContext& context)
      : Network(settings(), host, context),
        features_(c10::multiply_integers(input_shape_)),
        dense_(settings_, features_, outputs_) {
    fit_input_scaling(context, features_);
  }

  std::vector<Weight> parameters() override {
    std::vector<Weight> parameters;
    dense_.list_parameters(parameters);
    return parameters;
  }

  std::optional<double> accumulate_gradients(const Batch& batch, const Pass& pass, double scale,
                                             const TunedStep::Done& done) override {
    const at::Tensor* labels = batch.find("labels");
    if (labels == nullptr || !tuned_.can_run(*labels)) return std::nullopt;
    return tuned_.run(scaled_inputs(batch), targets_of(batch), pass, scale, done);
  }

 private:
  [[nodiscard]] at::Tensor arrange(const at::Tensor& inputs) const override {
    return inputs.reshape({inputs.size(0), features_});
  }

  at::Tensor run_layers(at::Tensor values, bool training) override {
    return dense_.forward(std::move(values), training);
  }

  int64_t features_;
  DenseLayers dense_;
  TunedStep tuned_{dense_, target_scaling_, learns_scaled_targets_, objective_.loss()};
};

}  // namespace
}  // namespace trainhost::feedforward

TRAINHOST_PLUGIN(trainhost::ModelPlugin<trainhost::feedforward::Mlp>,
                 {.id = "mlp",
                  .version = TRAINHOST_VERSION,
                  .description = "A multilayer perceptron for classification and regression",
                  .provides = "model:mlp",
                  .options = declare_options(trainhost::feedforward::Mlp::settings())})
