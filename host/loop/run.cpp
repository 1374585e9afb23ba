#include "host/loop/run.hpp"

#include "base/manifest.hpp"
#include "host/checkpoint/tensor_file.hpp"
#include "host/model/config_fitting.hpp"

namespace trainhost {
namespace {

ModelSource fitted(ModelSource source) {
  fit_config(source);
  return source;
}

RunData open_data(const Settings& settings, Roster& roster, PluginSet& plugins,
                  const ModelSource& source) {
  plugins.services.model_config.set(source.config);
  return RunData::open(settings, roster, plugins, source.tokenizer_dir, source.schema,
                       source.own.exists());
}

Schedule make_schedule(const Settings& settings, const Plan& plan, double peak_rate) {
  const std::string type = settings.text("lr_scheduler_type");
  const std::string place = settings.origin("lr_scheduler_kwargs");
  return {{type, settings["lr_scheduler_kwargs"], peak_rate, plan.warmup_steps, plan.total_steps,
           settings.flag("greater_is_better")},
          (place.empty() ? "" : place + ": ") + "lr_scheduler_kwargs of " + type};
}

}  // namespace

Run::Run(const Settings& run_settings, Roster& run_roster, PluginSet& run_plugins, World& run_world,
         RunFolder& run_folder, const fs::path& own_weights)
    : settings(run_settings),
      roster(run_roster),
      plugins(run_plugins),
      world(run_world),
      folder(run_folder),
      device(Device::set_up(settings, world)),
      source(fitted(ModelSource::resolve(settings, roster, plugins.services, own_weights))),
      data(open_data(settings, roster, plugins, source)),
      network(settings, source, data, !source.weights.empty(), device, plugins),
      events(settings, plugins, world) {
  if (settings.flag("do_train")) {
    plan = Plan::make(settings, data.train->size(), world.size());
    optimizer = Optimizer::make(settings, roster, plugins, network);
    schedule = make_schedule(settings, plan, optimizer->choice().rate);
  }
  lender.emplace(plugins.services, network, schedule ? &*schedule : nullptr);

  trainhost_state& state = plugins.services.state;
  state.max_steps = plan.total_steps;
  state.num_train_epochs = plan.epochs;
  state.logging_steps = plan.logging_steps;
  state.eval_steps = plan.eval_steps;
  state.save_steps = plan.save_steps;
}

void Run::publish_state() {
  trainhost_state& state = plugins.services.state;
  state.global_step = progress.global_step;
  state.epoch = progress.epoch;
  state.num_samples_seen = progress.samples_seen;
  state.num_input_tokens_seen = progress.tokens_seen;
  state.loss_scale = device.compute_type == at::kHalf ? progress.loss_scale : 1;
  state.best_metric = progress.best_metric;
  state.best_global_step = progress.best_step;
}

std::vector<OutputFile> Run::model_files(const Files& companions, bool copies_weights) const {
  std::vector<OutputFile> files{
      OutputFile::of_text("config.json", dump_json(network.config(), 2) + "\n")};
  for (const auto& [name, bytes] : companions) files.push_back(OutputFile::of_text(name, bytes));
  files.push_back(tensor_output(weights_name, network.saved_tensors(), copies_weights,
                                schema_as_metadata(network.config())));
  return files;
}

double Run::floating_point_operations() {
  double weights = 0;
  for (const Parameter& parameter : network.parameters()) {
    const auto mentions = [&](const char* part) {
      return parameter.name.find(part) != std::string::npos;
    };
    if (!mentions("embed") && !mentions(".wte.") && !mentions(".wpe."))
      weights += parameter.tensor.numel();
  }
  return 6 * weights * progress.padded_tokens_seen;
}

Json public_settings(const Settings& settings, const Roster& roster) {
  Json values = settings.without_plugin_options();
  values["plugins"] = Json::object();
  for (const InstanceSpec& spec : roster.callbacks()) {
    Json& options = values["plugins"][spec.name] = spec.public_options();
    if (spec.name != spec.library->id()) options["library"] = spec.library->id();
  }
  return values;
}

Json Run::public_settings() const {
  Json values = trainhost::public_settings(settings, roster);
  values["model"] = source.plugin.public_options();
  values["model"]["type"] =
      source.type.empty() ? source.plugin.library->id() : library_stem(source.type);
  values["data"] = data.reader_options;
  if (optimizer)
    values["optimizer"] = {{"name", optimizer->choice().name},
                           {"kwargs", optimizer->choice().kwargs}};
  return values;
}

}  // namespace trainhost
