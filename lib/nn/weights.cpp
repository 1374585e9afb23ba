#include "lib/nn/weights.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace trainhost {
namespace {

double machine_memory() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

}  // namespace

at::Tensor Weights::add(const std::string& name, at::IntArrayRef shape, double mean,
                        double deviation) {
  bytes_ += static_cast<double>(c10::multiply_integers(shape)) * sizeof(float);
  if (bytes_ > machine_memory()) {
    throw InputError(
        fmt::format("the model's float32 weights pass this machine's {:.1f} GB of memory at {}. "
                    "Check the sizes in its config.json, or use a smaller model",
                    machine_memory() / 1e9, name));
  }
  at::Tensor tensor = at::empty(shape, at::kFloat).requires_grad_();
  entries_.push_back(
      {{.name = name, .tensor = tensor, .decays = shape.size() > 1}, mean, deviation});
  return tensor;
}

at::Tensor Weights::embedding(const std::string& name, int64_t count, int64_t width) {
  return add(name + ".weight", {count, width}, 0, deviation_);
}

Linear Weights::linear(const std::string& name, int64_t inputs, int64_t outputs, bool has_bias) {
  return {.weight = add(name + ".weight", {outputs, inputs}, 0, deviation_),
          .bias = has_bias ? add(name + ".bias", {outputs}, 0, 0) : at::Tensor()};
}

Linear Weights::conv1d(const std::string& name, int64_t inputs, int64_t outputs, double gain) {
  return {.weight = add(name + ".weight", {inputs, outputs}, 0, deviation_ * gain),
          .bias = add(name + ".bias", {outputs}, 0, 0),
          .inputs_first = true};
}

Norm Weights::layer_norm(const std::string& name, int64_t width, double epsilon) {
  return {add(name + ".weight", {width}, 1, 0), add(name + ".bias", {width}, 0, 0), epsilon};
}

Norm Weights::rms_norm(const std::string& name, int64_t width, double epsilon) {
  return {add(name + ".weight", {width}, 1, 0), at::Tensor(), epsilon};
}

Linear Weights::head(const at::Tensor& token_embedding, bool is_tied) {
  if (is_tied) return {.weight = token_embedding};
  return linear("lm_head", token_embedding.size(1), token_embedding.size(0), /*has_bias=*/false);
}

void Weights::initialize() const {
  for (const auto& [weight, mean, deviation] : entries_) {
    if (deviation > 0) {
      weight.tensor.detach().normal_(mean, deviation);
    } else {
      weight.tensor.detach().fill_(mean);
    }
  }
}

std::string Weights::name_of(const at::Tensor& tensor) const {
  return std::ranges::find_if(
             entries_, [&](const Entry& entry) { return entry.weight.tensor.is_same(tensor); })
      ->weight.name;
}

std::vector<Weight> Weights::list() const {
  std::vector<Weight> weights;
  weights.reserve(entries_.size());
  for (const Entry& entry : entries_) weights.push_back(entry.weight);
  return weights;
}

}  // namespace trainhost
