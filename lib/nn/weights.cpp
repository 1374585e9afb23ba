#include "lib/nn/weights.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace trainhost::nn {
namespace {

double machine_memory() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

}  // namespace

at::Tensor Weights::parameter(const std::string& name, at::IntArrayRef shape, double mean,
                              double deviation) {
  bytes_ += static_cast<double>(c10::multiply_integers(shape)) * sizeof(float);
  if (bytes_ > machine_memory()) {
    throw InputError(
        fmt::format("the model's float32 weights pass this machine's {:.1f} GB of memory at {}. "
                    "Check the sizes in its config.json, or use a smaller model",
                    machine_memory() / 1e9, name));
  }
  at::Tensor tensor = at::empty(shape, at::kFloat).requires_grad_();
  weights_.push_back({.name = name, .tensor = tensor, .decays = shape.size() > 1});
  distributions_.push_back({mean, deviation});
  return tensor;
}

at::Tensor Weights::embedding(const std::string& name, int64_t count, int64_t width) {
  return parameter(name + ".weight", {count, width}, 0, deviation_);
}

LinearPtr Weights::linear(const std::string& name, int64_t inputs, int64_t outputs, bool has_bias) {
  return wrap(name, Dense{parameter(name + ".weight", {outputs, inputs}, 0, deviation_),
                          has_bias ? parameter(name + ".bias", {outputs}, 0, 0) : at::Tensor()});
}

LinearPtr Weights::conv1d(const std::string& name, int64_t inputs, int64_t outputs, double gain) {
  return wrap(name, Dense{parameter(name + ".weight", {inputs, outputs}, 0, deviation_ * gain),
                          parameter(name + ".bias", {outputs}, 0, 0), /*inputs_first=*/true});
}

LinearPtr Weights::head(const at::Tensor& token_embedding, bool is_tied) {
  if (is_tied) return wrap("lm_head", Dense(token_embedding));
  return linear("lm_head", token_embedding.size(1), token_embedding.size(0), /*has_bias=*/false);
}

Norm Weights::layer_norm(const std::string& name, int64_t width, double epsilon) {
  return {parameter(name + ".weight", {width}, 1, 0), parameter(name + ".bias", {width}, 0, 0),
          epsilon};
}

Norm Weights::rms_norm(const std::string& name, int64_t width, double epsilon) {
  return {parameter(name + ".weight", {width}, 1, 0), at::Tensor(), epsilon};
}

void Weights::initialize() const {
  for (size_t i = 0; i < weights_.size(); ++i) {
    const auto [mean, deviation] = distributions_[i];
    if (deviation > 0) {
      weights_[i].tensor.detach().normal_(mean, deviation);
    } else {
      weights_[i].tensor.detach().fill_(mean);
    }
  }
}

LinearPtr Weights::wrap(const std::string& name, Dense layer) const {
  LinearPtr made = std::make_shared<Dense>(std::move(layer));
  return wrap_linear ? wrap_linear(name, std::move(made)) : made;
}

}  // namespace trainhost::nn
