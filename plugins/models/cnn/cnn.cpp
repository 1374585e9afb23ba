// A convolutional network: blocks of convolution, batch norm, activation and pooling, then dense
// layers.
#include <fmt/ranges.h>

#include "base/errors.hpp"
#include "lib/nn/feedforward/dense.hpp"
#include "lib/nn/feedforward/network.hpp"
#include "lib/nn/model_plugin.hpp"

namespace trainhost::feedforward {
namespace {

struct ImageShape {
  int64_t channels;
  int64_t height;
  int64_t width;
};

ImageShape read_image_shape(const Settings& settings, const std::vector<int64_t>& stored) {
  const std::vector<int64_t> shape = settings.has("shape") ? settings.sizes("shape") : stored;
  if (shape.size() != 2 && shape.size() != 3) {
    throw input_error(
        "an image is [height, width] or [channels, height, width], and here a sample is {}. Set "
        "model.shape to one of those, such as [28, 28]",
        shape);
  }
  if (!is_same_layout(shape, stored)) {
    settings.refuse("shape", fmt::format("a layout of the data's samples, which are {}", stored));
  }
  if (shape.size() == 2) return {1, shape[0], shape[1]};
  constexpr int64_t most_colours = 4;
  if (settings.has("channels_last")) {
    if (settings.flag("channels_last")) return {shape[2], shape[0], shape[1]};
  } else if (shape[2] <= most_colours && shape[0] > most_colours) {
    throw input_error(
        "images of shape {} look like [height, width, channels]. Set model.channels_last to true, "
        "or to false if the channels do come first",
        shape);
  }
  return {shape[0], shape[1], shape[2]};
}

/// With the defaults and the saved tensors of torch.nn.BatchNorm2d, less its count of batches.
struct BatchNorm {
  explicit BatchNorm(int64_t channels)
      : weight(at::ones({channels}).set_requires_grad(true)),
        bias(at::zeros({channels}).set_requires_grad(true)),
        running_mean(at::zeros({channels})),
        running_var(at::ones({channels})) {}

  [[nodiscard]] at::Tensor forward(const at::Tensor& values, bool training) const {
    constexpr double momentum = 0.1;
    constexpr double epsilon = 1e-5;
    return at::batch_norm(values, weight, bias, running_mean, running_var, training, momentum,
                          epsilon, true);
  }

  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
};

class Cnn final : public Network {
 public:
  static std::vector<Setting> settings() {
    return with_shared_settings(
        {{"channels", TRAINHOST_TYPE_LIST, "[32, 64]",
          "The channels of each block; a block halves the height and the width"},
         {"kernel_size", TRAINHOST_TYPE_INT, "3",
          "The convolutions' height and width, an odd number"},
         {"batch_norm", TRAINHOST_TYPE_BOOL, "true", "Whether batch norm follows each convolution"},
         {"shape", TRAINHOST_TYPE_LIST, nullptr,
          "For flat rows, an image's [height, width] or [channels, height, width]"},
         {"channels_last", TRAINHOST_TYPE_BOOL, nullptr,
          "Whether images are stored as [height, width, channels]"}});
  }

  Cnn(Host host, const ModelContext& context)
      : Network(settings(), host, context),
        image_(read_image_shape(settings_, input_shape_)),
        channels_last_(settings_.has("channels_last") && settings_.flag("channels_last")),
        dense_(settings_, add_blocks(), outputs_) {
    fit_input_scaling(context, image_.channels);
  }

  std::vector<Weight> parameters() override {
    std::vector<Weight> parameters;
    for (size_t i = 0; i < convolutions_.size(); ++i) {
      convolutions_[i].list_parameters(fmt::format("convs.{}", i), parameters);
      if (norms_.empty()) continue;
      parameters.push_back({fmt::format("norms.{}.weight", i), norms_[i].weight, false});
      parameters.push_back({fmt::format("norms.{}.bias", i), norms_[i].bias, false});
    }
    dense_.list_parameters(parameters);
    return parameters;
  }

  std::vector<Weight> buffers() override {
    std::vector<Weight> buffers = Network::buffers();
    for (size_t i = 0; i < norms_.size(); ++i) {
      buffers.push_back({fmt::format("norms.{}.running_mean", i), norms_[i].running_mean});
      buffers.push_back({fmt::format("norms.{}.running_var", i), norms_[i].running_var});
    }
    return buffers;
  }

 private:
  /// Returns how many values the last block leaves of an image.
  int64_t add_blocks() {
    const int64_t kernel = settings_.size("kernel_size");
    if (kernel % 2 == 0) settings_.refuse("kernel_size", "odd");
    const bool has_norms = settings_.flag("batch_norm");
    ImageShape shape = image_;
    for (const int64_t channels : settings_.sizes("channels")) {
      if (std::min(shape.height, shape.width) < 2) {
        settings_.refuse("channels",
                         fmt::format("at most {} blocks for images of {} by {}",
                                     convolutions_.size(), image_.height, image_.width));
      }
      // Batch norm would subtract a bias again.
      convolutions_.emplace_back(std::vector{channels, shape.channels, kernel, kernel}, !has_norms);
      if (has_norms) norms_.emplace_back(channels);
      shape = {channels, shape.height / 2, shape.width / 2};
    }
    if (convolutions_.empty()) settings_.refuse("channels", "a list of at least one block");
    return shape.channels * shape.height * shape.width;
  }

  [[nodiscard]] at::Tensor arrange(const at::Tensor& inputs) const override {
    const auto [channels, height, width] = image_;
    if (!channels_last_) return inputs.reshape({-1, channels, height, width});
    return inputs.reshape({-1, height, width, channels}).permute({0, 3, 1, 2});
  }

  at::Tensor run_layers(at::Tensor values, bool training) override {
    // Convolution, batch norm and pooling are all faster with a pixel's channels side by side.
    values = values.clone(at::MemoryFormat::ChannelsLast);
    // A function that never falls may follow the pooling, where it has a quarter of the work.
    const bool pools_first =
        dense_.activation == nn::Activation::relu || dense_.activation == nn::Activation::tanh;
    for (size_t i = 0; i < convolutions_.size(); ++i) {
      const Layer& layer = convolutions_[i];
      values = at::conv2d(values, layer.weight, layer.bias, 1, layer.weight.size(2) / 2);
      if (!norms_.empty()) values = norms_[i].forward(values, training);
      values = pools_first ? activate(at::max_pool2d(values, 2), dense_.activation)
                           : at::max_pool2d(activate(values, dense_.activation), 2);
    }
    return dense_.forward(values.flatten(1), training);
  }

  ImageShape image_;
  bool channels_last_;
  std::vector<Layer> convolutions_;
  std::vector<BatchNorm> norms_;
  DenseLayers dense_;
};

}  // namespace
}  // namespace trainhost::feedforward

TRAINHOST_PLUGIN(trainhost::ModelPlugin<trainhost::feedforward::Cnn>,
                 {.id = "cnn",
                  .version = TRAINHOST_VERSION,
                  .description = "A small convolutional network for images",
                  .provides = "model:cnn",
                  .options = declare_options(trainhost::feedforward::Cnn::settings())})
