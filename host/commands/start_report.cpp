// What a run says before its first step.
#include <fmt/format.h>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "host/commands/attempt.hpp"
#include "host/config/keys.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {
namespace {

void say(const char* topic, const std::string& text) {
  console::info(fmt::format("{:<8} {}", topic, text));
}

void print_plugins(const PluginSet& plugins) {
  std::vector<std::pair<fs::path, std::vector<std::string>>> by_folder;
  for (const Instance* instance : plugins.instances()) {
    const fs::path& file = instance->library().path;
    auto group = std::ranges::find(by_folder, file.parent_path(),
                                   [](const auto& each) { return each.first; });
    if (group == by_folder.end()) group = by_folder.insert(group, {file.parent_path(), {}});
    group->second.push_back(
        instance->name() == library_stem(file)
            ? instance->name()
            : fmt::format("{} ({})", instance->name(), file.filename().string()));
  }
  for (const auto& [folder, names] : by_folder)
    say("Plugins", fmt::format("{} from {}", join(names), short_path(folder)));
}

std::string origin_of_weights(const Run& run) {
  const ModelSource& source = run.source;
  if (source.own.exists()) return "from " + short_path(source.own.folder);
  for (const char* key : {"model_weights", "model_name_or_path"}) {
    if (run.settings.is_set(key)) return "from " + short_path(run.settings.text(key));
  }
  return fmt::format("new, from seed {}", run.settings.integer("seed"));
}

}  // namespace

void print_plan(Run& run) {
  const bool trains = run.settings.flag("do_train");
  print_plugins(run.plugins);
  int64_t all = 0;
  int64_t trainable = 0;
  for (const Parameter& parameter : run.network.parameters()) {
    all += parameter.tensor.numel();
    if (parameter.tensor.requires_grad()) trainable += parameter.tensor.numel();
  }
  say("Model",
      fmt::format(
          "{} with {}{}, on {}{}",
          run.source.type.empty() ? short_path(run.source.path) : run.source.type,
          counted(all, "parameter"),
          trainable == all ? "" : fmt::format(" ({} trainable)", with_commas(trainable)),
          run.device.describe(),
          run.world.size() == 1 ? "" : fmt::format(", on each of {} ranks", run.world.size())));

  std::vector<std::string> splits;
  if (trains) splits.push_back(counted(run.data.train->size(), "training row"));
  if (run.data.validation) splits.push_back(counted(run.data.validation->size(), "validation row"));
  if (run.data.test) splits.push_back(counted(run.data.test->size(), "test row"));
  say("Data", join(splits));
  if (trains) {
    const Plan& plan = run.plan;
    say("Plan",
        fmt::format("{} of {} in {}; {} at {:g} on a {} schedule",
                    counted(plan.total_steps, "step"), counted(plan.rows_per_update(), "row"),
                    counted(plan.epochs, "epoch"), run.optimizer->choice().name,
                    run.optimizer->choice().rate, run.settings.text("lr_scheduler_type")));
  }
  say("Output", short_path(run.folder.path()));
  say(trains && run.source.own.exists() ? "Resuming" : "Weights", origin_of_weights(run));
}

void warn_of_unread_keys(const Settings& settings, Services& services, bool only_model_and_data) {
  const uint32_t traits = only_model_and_data ? for_plugins | fixed_in_run : for_plugins;
  const std::lock_guard lock(services.mutex);
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) {
      if ((key.traits & traits) != traits || !settings.was_changed(key.name) ||
          services.arguments_read.contains(key.name))
        continue;
      console::warn(fmt::format("{}: {} has no effect, because no plugin of this run uses it",
                                settings.origin(key.name), key.name));
    }
  }
}

}  // namespace trainhost
