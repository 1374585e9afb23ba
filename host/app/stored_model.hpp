// A model without data or a run, for trainhost generate and trainhost merge.
#pragma once

#include "host/app/components.hpp"

namespace trainhost {

struct StoredModel {
  /// `settings` are read, and name the model. Its weights are not loaded yet.
  StoredModel(Settings& settings, const CommandLine& line)
      : registry(without_training(settings), line),
        world([&] {
          plugins.context.arguments.set(registry.public_settings());
          return World(settings.hardware.collective, 0, registry, plugins);
        }()),
        device(Device::set_up(settings.hardware, settings.run.seed(), world)),
        pretrained(plugins, pretrained_request(settings, registry, plugins)),
        source(resolve()),
        plugin(settings.model, source, registry),
        network(plugin.spec.name, plugin.build(source, {}, plugins), settings, device, world,
                {.loads_weights = true}),
        files(network, *pretrained, source, nullptr) {}

  void load_weights() const {
    files.load_base();
    files.load(source.weights);
  }

  PluginRegistry registry;
  PluginSet plugins;
  World world;
  const Device device;
  const PluginObject<Pretrained> pretrained;
  const ModelSource source;
  const ModelPlugin plugin;
  const Network network;
  const ModelFiles files;

 private:
  static Settings& without_training(Settings& settings) {
    settings.run.do_train.set(false);
    return settings;
  }

  ModelSource resolve() {
    ModelSource found = pretrained->resolve({}, {});
    if (found.is_file || found.config.contains("model_name_or_path")) {
      throw input_error(
          "{} is a model file or was trained from one, and those are built only beside data. Have "
          "the samples callback generate with it during a run",
          found.path.string());
    }
    plugins.context.model_config.set(found.config);
    return found;
  }
};

}  // namespace trainhost
