#include "host/app/components.hpp"

#include <ATen/Parallel.h>

#include "base/logging.hpp"
#include "host/checkpoint/parts.hpp"
#include "host/checkpoint/resume_check.hpp"
#include "host/data/file_identity.hpp"
#include "host/plugins/fetch.hpp"

namespace trainhost {
namespace {

RunData open_data(const Settings& settings, PluginRegistry& registry, PluginSet& plugins,
                  const ModelSource& source, bool is_own) {
  plugins.context.model_config.set(source.config);
  return {settings, registry, plugins, source.tokenizer_file.parent_path(), source.schema, is_own};
}

bool may_thaw(const PluginRegistry& registry) {
  return std::ranges::any_of(registry.callbacks(), [](const InstanceSpec& each) {
    return each.library->has_flag(TRAINHOST_PLUGIN_UNFREEZES);
  });
}

Placement placement_of(const Settings& settings, const PluginRegistry& registry, const World& world,
                       const ModelSource& source, const std::optional<OptimizerChoice>& optimizer) {
  const Sharding sharding = sharding_of(settings, world);
  return {!source.weights.empty() && !source.has_adapter(), settings.run.do_train(),
          may_thaw(registry), sharding,
          sharding != Sharding::none && optimizer &&
              optimizer->needs_whole_tensors(settings.hardware.shard)};
}

Schedule make_schedule(const Settings& settings, const Plan& plan, double peak_rate) {
  const std::string& type = settings.optimizer.lr_scheduler_type();
  const ObjectSetting& kwargs = settings.optimizer.lr_scheduler_kwargs;
  return {{type, kwargs(), peak_rate, plan.warmup_steps, plan.total_steps,
           settings.evaluation.greater_is_better()},
          kwargs.at_origin("lr_scheduler_kwargs of " + type)};
}

Json identify_inputs(const Settings& settings, const Pretrained& pretrained,
                     const Components& parts) {
  const ModelSource& source = parts.source;
  Json weights;
  if (parts.own.data.contains("weights") &&
      (source.initial_weights.empty() || starts_from_own_checkpoint(parts.own, source))) {
    weights = parts.own.data["weights"];
  } else if (!source.initial_weights.empty()) {
    for (const fs::path& file : pretrained.weight_files(source.initial_weights, false))
      weights.push_back(file_identity(file));
  }
  Json base;
  if (source.has_adapter()) {
    for (const fs::path& file : pretrained.weight_files(source.base_weights, false))
      base.push_back(file_identity(file));
  }
  Json option_files = Json::object();
  const InstanceSpec& plugin = parts.model_plugin.spec;
  for (const trainhost_option& option : plugin.library->options) {
    const Json& value = plugin.options.at(option.name);
    if ((option.flags & TRAINHOST_OPTION_PATH) != 0 && value.is_string() &&
        fs::is_regular_file(value.get<std::string>()))
      option_files[option.name] = file_identity(value.get<std::string>());
  }
  const Dataset* validation =
      settings.data.validation_file.is_set() ? &parts.data.validation->dataset() : nullptr;
  return {{"format", identity_format},
          {"rows", parts.plan.rows},
          {"rows_per_update", parts.plan.rows_per_update()},
          {"updates_per_epoch", parts.plan.updates_per_epoch},
          {"train_file", parts.data.train->dataset().identity},
          {"train_also_reads", parts.data.train->dataset().also_reads},
          {"validation_file", validation == nullptr ? Json() : validation->identity},
          {"validation_also_reads", validation == nullptr ? Json() : validation->also_reads},
          {"weights", weights},
          {"base_weights", base},
          {"model_file", source.is_file ? file_identity(source.path) : Json()},
          {"model_also_reads", option_files},
          {"tokenizer", file_identity(source.tokenizer_file)}};
}

int64_t weights_outside_embeddings(const Network& network, const Pretrained& pretrained) {
  int64_t count = 0;
  for (const Parameter& each : network.parameters())
    count += pretrained.is_embedding(each.name) ? 0 : each.tensor.numel();
  return count;
}

/// What ResumeCheck compares, before any part is restored.
SavedPart record_part(const Components& parts, const PluginRegistry& registry) {
  const auto save = [&](CheckpointWriter& writer) {
    writer.resume.update({{"settings", parts.public_settings(registry)},
                          {"data", parts.inputs},
                          {"world_size", writer.world.size()},
                          {"threads", at::get_num_threads()}});
  };
  const auto restore = [&](const CheckpointReader& reader) {
    const int ranks = reader.resume.at("world_size");
    const int threads = reader.resume.at("threads");
    if (ranks == parts.events.plugins.state().world_size && threads == at::get_num_threads())
      return;
    logging::info(
        "The checkpoint was made with {} ranks of {} threads, so from here rounding and dropout "
        "may differ from an unbroken run",
        ranks, threads);
  };
  return {"the settings", save, restore};
}

}  // namespace

Pretrained::Request pretrained_request(const Settings& settings, PluginRegistry& registry,
                                       PluginSet& plugins) {
  const auto download = [&](const std::string& key, const std::string& id, uint32_t what) {
    const Setting& setting = *settings.find(key);
    std::optional<InstanceSpec> spec = registry.find_provider("fetch", "hub", setting);
    if (!spec) return fs::path();
    const std::unique_ptr<Instance> hub = plugins.create(std::move(*spec));
    if (std::optional<fs::path> folder = fetch(*hub, what, id)) return *folder;
    setting.refuse("{} is no local path and was not found on the Hub: {}", id, hub->error("fetch"));
  };
  return {settings.finder(), download, RunRecord::read};
}

Components::Components(const Settings& settings, PluginRegistry& registry, PluginSet& plugins,
                       Coordinator& coordinator, Pretrained& pretrained,
                       const fs::path& own_weights)
    : device(Device::set_up(settings.hardware, settings.run.seed(), coordinator.world)),
      own(RunRecord::read(own_weights)),
      source(pretrained.resolve(own_weights, own)),
      model_plugin(settings.model, source, registry),
      data(open_data(settings, registry, plugins, source, own.exists())),
      optimizer_choice(settings.run.do_train()
                           ? std::optional(OptimizerChoice::make(settings.optimizer, registry))
                           : std::nullopt),
      network(model_plugin.spec.name, model_plugin.build(source, data.views(), plugins), settings,
              device, coordinator.world,
              placement_of(settings, registry, coordinator.world, source, optimizer_choice)),
      model_files(network, pretrained, source, data.schema_to_save()),
      scorer(plugins, {network.model().task(), model_files.config()}),
      events(settings, plugins, coordinator),
      evaluator(settings, network, *scorer, events, coordinator, data),
      inference_extension(settings, network, plugins,
                          {network.model(), device.where, model_files.config(),
                           source.generation_folder, source.tokenizer_file}) {
  plugins.context.model_config.set(model_files.config());
  if (network.shards.divides(Sharding::gradients))
    plugins.context.after_handler = [this] { network.loans.take_back(); };
  if (!optimizer_choice) return;
  plan = Plan::make(settings, data.train->size(), coordinator.world.size());
  optimizer = Optimizer::make(*optimizer_choice, plugins, network);
  schedule = make_schedule(settings, plan, optimizer->choice().rate);
  inputs = identify_inputs(settings, pretrained, *this);
  trainhost_state& state = plugins.state();
  state.max_steps = plan.total_steps;
  state.num_train_epochs = plan.epochs;
  state.logging_steps = plan.logging_steps;
  state.eval_steps = plan.eval_steps;
  state.save_steps = plan.save_steps;
}

Json Components::public_settings(const PluginRegistry& registry) const {
  Json values = registry.public_settings();
  values["model"] = model_plugin.public_options();
  values["data"] = data.reader_options;
  if (optimizer)
    values["optimizer"] = {{"name", optimizer->choice().name},
                           {"kwargs", optimizer->choice().kwargs}};
  return values;
}

TrainingComponents::TrainingComponents(const Settings& settings, const PluginRegistry& registry,
                                       Coordinator& coordinator, const Pretrained& pretrained,
                                       const RunFolder& folder, Components& parts)
    : groups(parts.network),
      state(settings, parts.plan, *parts.schedule, parts.events,
            weights_outside_embeddings(parts.network, pretrained)),
      checkpointer(
          settings, folder, coordinator.world,
          {model_part(parts.network, parts.model_files),
           optimizer_part(*parts.optimizer, parts.network, settings.optimizer.custom),
           groups_part(groups), schedule_part(*parts.schedule), plugins_part(parts.events.plugins),
           random_part(parts.device, settings.run.seed(), coordinator.world.rank()),
           state.saved_part(coordinator, registry), record_part(parts, registry)}),
      saver{settings.evaluation, checkpointer, parts.network, parts.model_files,
            *parts.optimizer,    state,        parts.events,  coordinator},
      update(settings, *parts.data.train, parts.network, *parts.optimizer, groups, state,
             coordinator),
      extension(parts.network, groups, *parts.optimizer, *parts.schedule, checkpointer) {
  parts.tensor_extension.update = parts.run_extension.update = &update;
}

}  // namespace trainhost
