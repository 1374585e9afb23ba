// A model in C++. Run it with:
//   trainhost --plugin ./libtwo_layers.so --model '{"type": "two_layers"}' --train_file digits.csv
#include <torch/nn/modules/linear.h>

#include <trainhost/torch/module.hpp>

struct TwoLayers : torch::nn::Module {
  torch::nn::Linear hidden{nullptr};
  torch::nn::Linear head{nullptr};

  explicit TwoLayers(trainhost::ModuleSetup& setup) {
    const int64_t width = setup.option("width").integer();
    hidden = register_module("hidden", torch::nn::Linear(setup.features(), width));
    head = register_module("head", torch::nn::Linear(width, setup.outputs()));
  }

  torch::Tensor forward(const torch::Tensor& x) {
    return head(torch::dropout(hidden(x.flatten(1)).relu(), 0.1, is_training()));
  }
};

TRAINHOST_PLUGIN(trainhost::ModulePlugin<TwoLayers>,
                 {.id = "two_layers",
                  .provides = "model:two_layers",
                  .options = {
                      trainhost::option("width", TRAINHOST_TYPE_INT, "64", "Hidden units")}})
