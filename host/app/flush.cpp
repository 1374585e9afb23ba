#include "host/app/flush.hpp"

#include "base/logging.hpp"
#include "host/checkpoint/run_folder.hpp"
#include "host/config/load_settings.hpp"
#include "host/extensions/extensions.hpp"

namespace trainhost {

int flush(const CommandLine& line, bool is_asked_for) {
  Settings settings;
  read_settings(line, settings);
  if (!fs::is_directory(settings.run.output_dir()))
    throw InputError("trainhost flush needs the folder of an earlier run. Name it in --output_dir");
  RunFolder folder(fs::canonical(settings.run.output_dir()));
  settings.run.output_dir.set(folder.path().string());
  settings.run.do_train.set(false);
  const PluginRegistry registry(settings, line);
  PluginSet plugins;
  Json arguments = registry.public_settings();
  arguments.update({{"flush_only", true}, {"dry_run", line.dry_run}});
  plugins.context.arguments.set(arguments);
  offer_extensions(plugins.context);
  for (InstanceSpec& spec : registry.callbacks()) {
    if (is_asked_for) spec.on_error = OnError::fail;
    if (spec.library->has_flag(TRAINHOST_PLUGIN_FLUSHES)) plugins.add(std::move(spec));
  }
  if (plugins.instances().empty() && is_asked_for) {
    throw InputError(
        "trainhost flush has no plugin that sends anything. Name the run file, or the plugin in "
        "--plugin");
  }
  if (plugins.instances().empty() || line.dry_run) return 0;
  folder.claim();
  plugins.start();
  plugins.end({.message = "Flushed"});
  if (plugins.failure) logging::error(plugins.failure->what());
  return plugins.failure ? 1 : 0;
}

}  // namespace trainhost
