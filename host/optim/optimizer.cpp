// From the settings to an optimizer.
#include "host/optim/optimizer.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "host/plugins/options.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

Json described_by_optim(const Settings& settings) {
  const std::string optim = settings.text("optim");
  if (!optim.starts_with("adamw"))
    return {{"name", optim}, {"kwargs", {{"lr", settings["learning_rate"]}}}};
  return {{"name", "adamw"},
          {"kwargs",
           {{"lr", settings["learning_rate"]},
            {"betas", {settings["adam_beta1"], settings["adam_beta2"]}},
            {"eps", settings["adam_epsilon"]}}}};
}

std::optional<double> take_number(const Settings& settings, Json& kwargs, const char* name) {
  const Json value = kwargs.value(name, Json());
  kwargs.erase(name);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number() || value < 0)
    settings.refuse("optimizer", fmt::format("must have a number from 0 as its {}", name));
  return value.get<double>();
}

}  // namespace

std::unique_ptr<Optimizer> Optimizer::make(const Settings& settings, Roster& roster,
                                           PluginSet& plugins, Network& network) {
  // Without a name, its kwargs go on top of what optim describes.
  Json wanted =
      settings["optimizer"].contains("name") ? Json::object() : described_by_optim(settings);
  if (settings.is_set("optimizer")) wanted.merge_patch(settings["optimizer"]);
  Json kwargs = wanted.value("kwargs", Json::object());
  if (!wanted.value("name", Json()).is_string() || !kwargs.is_object() ||
      wanted.size() > 1U + wanted.count("kwargs")) {
    settings.refuse("optimizer", R"(must have this form: {"name": "sgd", "kwargs": {"lr": 0.1}})");
  }
  const std::string name = wanted["name"];
  OptimizerChoice choice{to_lower(name)};
  std::optional<double> rate = take_number(settings, kwargs, "lr");
  const std::optional<double> decay = take_number(settings, kwargs, "weight_decay");
  if (decay && settings.was_changed("weight_decay"))
    console::warn("weight_decay has no effect, because optimizer.kwargs has its own");
  choice.weight_decay = decay.value_or(settings.number("weight_decay"));

  const std::vector<trainhost_option> builtin = builtin_optimizer_options(choice.name);
  std::optional<InstanceSpec> plugin;
  if (builtin.empty()) {
    plugin = name.ends_with(".so") ? roster.named_provider(name, "optimizer", kwargs)
                                   : roster.find_provider("optimizer", name, "optimizer", kwargs);
    if (!plugin) {
      settings.refuse("optimizer", fmt::format("names \"{}\". Choose from adamw, adam, sgd, "
                                               "rmsprop, adagrad, {}, or load its plugin",
                                               name, join(roster.patterns("optimizer"))));
    }
    choice.name = plugin->library->id();
    choice.kwargs = plugin->public_options();
  } else {
    for (const char* hint : {"foreach", "fused", "capturable"}) {
      if (kwargs.erase(hint) > 0)
        console::info(fmt::format("optimizer.kwargs.{} makes no difference in trainhost", hint));
    }
    const std::string place = settings.origin("optimizer");
    choice.kwargs =
        resolve_options(builtin, kwargs, (place.empty() ? "" : place + ": ") + choice.name);
  }

  if (!rate) rate = take_number(settings, choice.kwargs, "lr");
  if (rate && *rate != settings.number("learning_rate") && settings.was_changed("learning_rate")) {
    console::warn(
        fmt::format("learning_rate has no effect, because optimizer has an lr of its own ({}). Set "
                    "optimizer.kwargs.lr",
                    *rate));
  }
  choice.kwargs["lr"] = choice.rate = rate.value_or(settings.number("learning_rate"));
  choice.kwargs["weight_decay"] = choice.weight_decay;
  if (!plugin) return make_builtin_optimizer(std::move(choice), network);
  return make_plugin_optimizer(std::move(choice), plugins.add(std::move(*plugin)), network);
}

}  // namespace trainhost
