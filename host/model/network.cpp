#include "host/model/network.hpp"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <cstring>

#include "base/text.hpp"
#include "host/checkpoint/tensor_file.hpp"
#include "host/model/config_fitting.hpp"

namespace trainhost {
namespace {

constexpr int64_t floats_in_cache_line = 16;

const trainhost_model_ext& matching_extension(const Library& library) {
  const auto* table = library.extension<trainhost_model_ext>(
      TRAINHOST_EXT_MODEL, TRAINHOST_SIZE_THROUGH(trainhost_model_ext, build));
  if (table == nullptr || table->torch_version == nullptr || table->cxx_library == nullptr) {
    throw InputError(library.path.string() + " is no model plugin. Choose another");
  }
  if (std::strcmp(table->torch_version, TORCH_VERSION) != 0 ||
      std::strcmp(table->cxx_library, cxx_library) != 0 ||
      table->interface_revision != model_interface_revision) {
    throw InputError(fmt::format(
        "the model plugin {} was built for LibTorch {} with {} and model interface {}, and this "
        "host has "
        "LibTorch {} with {} and model interface {}. Rebuild the plugin against the host's",
        library.path.string(), table->torch_version, table->cxx_library, table->interface_revision,
        TORCH_VERSION, cxx_library, model_interface_revision));
  }
  return *table;
}

std::unique_ptr<Model> build(const ModelSource& source, const RunData& data, bool loads_weights,
                             PluginSet& plugins) {
  const trainhost_model_ext& table = matching_extension(*source.plugin.library);
  ModelContext context{source.type, source.path,
                       source.config.is_null() ? "" : dump_json(source.config), loads_weights};
  for (const std::optional<DataSplit>* split : {&data.train, &data.validation, &data.test}) {
    if (*split) context.splits.push_back((*split)->view());
  }
  Instance& instance = plugins.add(source.plugin);
  void* model = nullptr;
  instance.call("build", [&] { return table.build(instance.self(), &context, &model); });
  if (model == nullptr) instance.refuse_lack("a model");
  return std::unique_ptr<Model>(static_cast<Model*>(model));
}

}  // namespace

Network::Network(const Settings& settings, const ModelSource& source, const RunData& data,
                 bool awaits_weights, const Device& device, PluginSet& plugins)
    : name_(source.plugin.name),
      device_(device),
      model_(build(source, data, awaits_weights, plugins)),
      grown_vocabulary_(source.grown_vocabulary) {
  for (Weight& weight : model_->parameters()) parameters_.push_back({std::move(weight)});
  buffers_ = model_->buffers();
  // Only what is saved gets the tokenizer's ids: as in Trainer, a new pad token still learns.
  config_ = with_special_ids(parse_json(model_->config(), name_ + "'s config"), source.special_ids);
  if (!data.schema.is_null()) config_["data_schema"] = data.schema;
  if (!data.held_out.is_null()) config_["data_schema"]["held_out"] = data.held_out;
  if (settings.flag("gradient_checkpointing") && !model_->enable_gradient_checkpointing()) {
    settings.refuse(
        "gradient_checkpointing",
        fmt::format("is not something that the model plugin {} can do. Turn it off", name_));
  }
  freeze(settings);
  place(!awaits_weights, settings.flag("do_train"));
  if (settings.flag("do_train") && trainable_.empty()) {
    settings.refuse("freeze", "and the model leave no parameter to train. Freeze less");
  }

  model_->moved_to(device_.where);
  plugins.services.model_config.set(config_);
}

void Network::freeze(const Settings& settings) {
  for (const Json& item : settings["freeze"]) {
    if (!item.is_string())
      settings.refuse("freeze", "must list patterns of names, such as [\"*.bias\"]");
    const std::string pattern = item;
    // A module's name stands for all that is in it.
    const auto matches = [&](const std::string& name) {
      return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
             ::fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
    };
    std::vector<std::string> others;
    for (const Parameter& parameter : parameters_) {
      if (matches(parameter.name) || std::ranges::any_of(parameter.aliases, matches)) {
        parameter.tensor.set_requires_grad(false);
      } else {
        others.push_back(parameter.name);
      }
    }
    if (others.size() == parameters_.size()) {
      others.resize(std::min<size_t>(others.size(), 4));
      settings.refuse("freeze",
                      fmt::format("has \"{}\", which matches no parameter. The names begin: {}",
                                  pattern, join(others)));
    }
  }
}

void Network::place(bool keeps_values, bool needs_gradients) {
  const at::NoGradGuard no_grad;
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
      throw InputError(
          fmt::format("{}: the parameter {} is {}, and trainhost trains float32 weights. Convert "
                      "the model, and use bf16 for mixed precision",
                      name_, parameter.name, c10::toString(parameter.tensor.scalar_type())));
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

std::vector<NamedTensor> Network::saved_tensors() const {
  std::vector<NamedTensor> tensors;
  const auto add = [&](const Weight& weight) {
    tensors.push_back({weight.name, weight.tensor});
    for (const std::string& alias : weight.aliases) tensors.push_back({alias, weight.tensor});
  };
  std::ranges::for_each(parameters_, add);
  std::ranges::for_each(buffers_, add);
  return tensors;
}

}  // namespace trainhost
