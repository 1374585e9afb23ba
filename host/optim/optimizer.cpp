// From the settings to an optimizer.
#include "host/optim/optimizer.hpp"

#include <trainhost/ext/state.h>

#include "base/logging.hpp"
#include "base/text.hpp"
#include "host/plugins/options.hpp"

namespace trainhost {
namespace {

Json described_by_optim(const OptimizerSettings& settings) {
  Json kwargs = {{"lr", settings.learning_rate.json()}};
  if (!settings.optim().starts_with("adamw"))
    return {{"name", settings.optim()}, {"kwargs", kwargs}};
  kwargs["betas"] = {settings.adam_beta1.json(), settings.adam_beta2.json()};
  kwargs["eps"] = settings.adam_epsilon.json();
  return {{"name", "adamw"}, {"kwargs", kwargs}};
}

std::optional<double> take_number(const Setting& key, Json& kwargs, const char* name) {
  const Json value = kwargs.value(name, Json());
  kwargs.erase(name);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number() || value < 0) key.refuse("must have a number from 0 as its {}", name);
  return value.get<double>();
}

}  // namespace

OptimizerChoice OptimizerChoice::make(const OptimizerSettings& settings, PluginRegistry& registry) {
  const ObjectSetting& key = settings.custom;
  // Without a name, its kwargs go on top of what optim describes.
  Json wanted = key().contains("name") ? Json::object() : described_by_optim(settings);
  for (const std::string& pair : split(settings.optim_args(), ",")) {
    const std::vector<std::string> sides = split(pair, "= ");
    if (sides.size() != 2)
      settings.optim_args.refuse("must have this form: momentum=0.9,nesterov=true");
    const Json number = value_from_text(sides[1], TRAINHOST_TYPE_FLOAT);
    wanted["kwargs"][sides[0]] =
        number.is_number() ? number : value_from_text(sides[1], TRAINHOST_TYPE_BOOL);
  }
  if (key.is_set()) wanted.merge_patch(key());
  Json kwargs = wanted.value("kwargs", Json::object());
  if (!wanted.value("name", Json()).is_string() || !kwargs.is_object() ||
      wanted.size() > 1U + wanted.count("kwargs")) {
    key.refuse("must have this form: {}", R"({"name": "sgd", "kwargs": {"lr": 0.1}})");
  }
  const std::string name = wanted["name"];
  OptimizerChoice choice{to_lower(name)};
  std::optional<double> rate = take_number(key, kwargs, "lr");
  const std::optional<double> decay = take_number(key, kwargs, "weight_decay");
  if (decay) settings.weight_decay.warn_of_no_effect("optimizer.kwargs has its own");
  choice.weight_decay = decay.value_or(settings.weight_decay());

  const std::vector<trainhost_option> builtin = builtin_optimizer_options(choice.name);
  std::optional<InstanceSpec>& plugin = choice.plugin;
  if (builtin.empty()) {
    plugin = name.ends_with(".so") ? registry.named_provider(name, key, kwargs)
                                   : registry.find_provider("optimizer", name, key, kwargs);
    if (!plugin) {
      key.refuse(
          "names \"{}\". Choose from adamw, adam, sgd, rmsprop, adagrad, adafactor, {}, or load "
          "its plugin",
          name, join(registry.patterns("optimizer")));
    }
    choice.name = plugin->library->id();
    choice.kwargs = plugin->public_options();
  } else {
    for (const char* hint : {"foreach", "fused", "capturable"}) {
      if (kwargs.erase(hint) > 0)
        logging::info("optimizer.kwargs.{} makes no difference in trainhost", hint);
    }
    choice.kwargs = resolve_options(builtin, kwargs, key.at_origin(choice.name));
  }

  if (!rate) rate = take_number(key, choice.kwargs, "lr");
  if (rate && *rate != settings.learning_rate()) {
    settings.learning_rate.warn_of_no_effect(
        fmt::format("optimizer has an lr of its own ({}). Set optimizer.kwargs.lr", *rate));
  }
  choice.kwargs["lr"] = choice.rate = rate.value_or(settings.learning_rate());
  choice.kwargs["weight_decay"] = choice.weight_decay;
  return choice;
}

bool OptimizerChoice::needs_whole_tensors(const Setting& shard) const {
  if (!plugin) return name == "adafactor";
  const Library& library = *plugin->library;
  if (library.has_flag(TRAINHOST_PLUGIN_WHOLE_TENSORS)) return true;
  if (library.has_flag(TRAINHOST_PLUGIN_ELEMENTWISE)) return false;
  if (library.extension<trainhost_state_ext>(TRAINHOST_EXT_STATE, 0) == nullptr) return true;
  shard.refuse(
      "gives each rank a part of the parameters, and the optimizer {} keeps a state that may "
      "depend on all of them. Remove shard, or give the plugin one of the flags in ext/optimizer.h",
      name);
}

std::unique_ptr<Optimizer> Optimizer::make(OptimizerChoice choice, PluginSet& plugins,
                                           Network& network) {
  if (!choice.plugin) return make_builtin_optimizer(std::move(choice), network);
  Instance& instance = plugins.add(*choice.plugin);
  return make_plugin_optimizer(std::move(choice), instance, network);
}

}  // namespace trainhost
