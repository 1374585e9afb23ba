#include "host/model/network.hpp"

#include <c10/core/GradMode.h>

#include <fnmatch.h>

#include "base/text.hpp"

namespace trainhost {

constexpr int64_t floats_in_cache_line = 16;

Network::Network(std::string name, std::unique_ptr<Model> model, const ModelSettings& settings,
                 const Device& device, bool loads_weights, bool trains, bool may_thaw)
    : name_(std::move(name)), device_(device), model_(std::move(model)) {
  for (Weight& weight : model_->parameters()) parameters_.push_back({std::move(weight)});
  for (const Parameter& each : parameters_) {
    by_name_[each.name] = &each;
    for (const std::string& alias : each.aliases) by_name_[alias] = &each;
  }
  buffers_ = model_->buffers();
  if (measuring_ != nullptr) measure_names = measuring_->measure_names();
  if (settings.gradient_checkpointing() && !model_->enable_gradient_checkpointing() &&
      (settings.gradient_checkpointing.was_given() || settings.activation_checkpointing())) {
    settings.gradient_checkpointing.refuse(
        "is not something that the model plugin {} can do. Turn it off", name_);
  }
  const std::vector<at::Tensor> frozen = freeze(settings.freeze);
  for (const at::Tensor& each : frozen) each.set_requires_grad(may_thaw && trains);
  place(!loads_weights, trains);
  for (const at::Tensor& each : frozen) each.set_requires_grad(false);
  if (trains && trainable_.empty())
    settings.freeze.refuse("and the model leave no parameter to train. Freeze less");
  model_->moved_to(device_.where);
}

const Parameter& Network::parameter(std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return *found->second;
  std::vector<std::string> names;
  for (const Parameter& each : parameters_) names.push_back(each.name);
  throw Error(fmt::format("there is no parameter \"{}\"{}", name, suggest(name, names)),
              TRAINHOST_NOT_FOUND);
}

/// Returns the tensors that could have been trained.
std::vector<at::Tensor> Network::freeze(const ListSetting& patterns) {
  std::vector<at::Tensor> frozen;
  for (const Json& item : patterns()) {
    if (!item.is_string()) patterns.refuse("must list patterns of names, such as [\"*.bias\"]");
    const std::string pattern = item;
    // A module's name stands for all that is in it.
    const auto matches = [&](const std::string& name) {
      return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
             ::fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
    };
    std::vector<std::string> others;
    for (const Parameter& parameter : parameters_) {
      if (matches(parameter.name) || std::ranges::any_of(parameter.aliases, matches)) {
        if (parameter.tensor.requires_grad() && parameter.tensor.scalar_type() == at::kFloat)
          frozen.push_back(parameter.tensor);
        parameter.tensor.set_requires_grad(false);
      } else {
        others.push_back(parameter.name);
      }
    }
    if (others.size() == parameters_.size()) {
      others.resize(std::min<size_t>(others.size(), 4));
      patterns.refuse("has \"{}\", which matches no parameter. The names begin: {}", pattern,
                      join(others));
    }
  }
  return frozen;
}

void Network::place(bool keeps_values, bool needs_gradients) {
  const c10::NoGradGuard no_grad;
  const auto move = [&](const at::Tensor& tensor) {
    tensor.set_data(tensor.detach().to(device_.where).contiguous());
  };
  int64_t size = 0;
  for (Parameter& parameter : parameters_) {
    if (!parameter.tensor.requires_grad()) {
      move(parameter.tensor);
      continue;
    }
    if (parameter.tensor.scalar_type() != at::kFloat) {
      throw input_error(
          "{}: the parameter {} is {}, and trainhost trains float32 weights. Convert "
          "the model, and use bf16 for mixed precision",
          name_, parameter.name, c10::toString(parameter.tensor.scalar_type()));
    }
    parameter.offset = size;
    size += (parameter.tensor.numel() + floats_in_cache_line - 1) / floats_in_cache_line *
            floats_in_cache_line;
    trainable_.push_back(&parameter);
  }
  for (const Weight& buffer : buffers_) move(buffer.tensor);

  flat_weights_ = at::zeros({size}, at::TensorOptions(device_.where));
  for (const Parameter* parameter : trainable_) {
    const at::Tensor home = part_of(flat_weights_, *parameter);
    if (keeps_values) home.copy_(parameter->tensor);
    parameter->tensor.set_data(home);
  }
  if (!needs_gradients) return;
  flat_gradients_ = at::zeros_like(flat_weights_);
  for (Parameter* parameter : trainable_) {
    // Detached, so that each has a version counter of its own.
    parameter->gradient = part_of(flat_gradients_, *parameter).variable_data();
    parameter->tensor.mutable_grad() = parameter->gradient;
  }
}

at::Tensor Network::part_of(const at::Tensor& flat, const Parameter& parameter) {
  return flat.narrow(0, parameter.offset, parameter.tensor.numel()).view(parameter.tensor.sizes());
}

std::vector<NamedTensor> Network::saved_tensors(bool for_checkpoint) const {
  std::vector<NamedTensor> tensors;
  const auto add = [&](const Weight& weight) {
    const at::Tensor& values =
        for_checkpoint ? evaluation_weights.saved_values(weight) : weight.tensor;
    tensors.push_back({weight.name, values});
    for (const std::string& alias : weight.aliases) tensors.push_back({alias, values});
  };
  std::ranges::for_each(parameters_, add);
  std::ranges::for_each(buffers_, add);
  return tensors;
}

void Network::broadcast_buffers(World& world) const {
  if (world.size() == 1) return;
  for (const Weight& buffer : buffers_) {
    const at::Tensor staged = buffer.tensor.cpu();
    world.broadcast(std::span(static_cast<char*>(staged.data_ptr()), staged.nbytes()));
    if (!buffer.tensor.is_cpu()) buffer.tensor.copy_(staged);
  }
}

}  // namespace trainhost
