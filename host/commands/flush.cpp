// trainhost flush: starts and ends a run's callbacks, so that they send what is still on disk.
#include "host/checkpoint/run_folder.hpp"
#include "host/commands/commands.hpp"
#include "host/loop/run.hpp"
#include "host/runtime/console.hpp"

namespace trainhost {

int send_unsent(const CommandLine& line, bool is_all_that_was_asked) {
  Settings settings = Settings::load_without_checks(line);
  if (!fs::is_directory(settings.text("output_dir"))) {
    throw InputError("trainhost flush needs the folder of an earlier run. Name it in --output_dir");
  }
  RunFolder folder(fs::canonical(settings.text("output_dir")));
  settings.set("output_dir", folder.path().string());
  settings.set("do_train", false);

  const Roster roster(settings, line);
  PluginSet plugins;
  Json arguments = public_settings(settings, roster);
  arguments["flush_only"] = true;
  arguments["dry_run"] = line.dry_run;
  plugins.services.arguments.set(arguments);
  plugins.services.tensors_table = &TensorLender::table;
  for (InstanceSpec& spec : roster.callbacks()) {
    if (is_all_that_was_asked) spec.on_error = OnError::fail;
    if (spec.library->has_flag(TRAINHOST_PLUGIN_FLUSHES)) plugins.add(std::move(spec));
  }
  if (plugins.instances().empty()) {
    if (!is_all_that_was_asked) return 0;
    throw InputError(
        "trainhost flush has no plugin that sends anything. Name the run file, or the plugin in "
        "--plugin");
  }
  if (line.dry_run) return 0;

  folder.claim();
  plugins.start();
  plugins.end({.message = "Flushed"});
  if (!plugins.failure) return 0;
  console::error(plugins.failure->what());
  return 1;
}

int flush_command(const std::vector<std::string>& args) {
  const std::optional<CommandLine> parsed = parse_command_line(args, version_text());
  if (!parsed) return 0;
  signals::install();
  return send_unsent(*parsed, true);
}

}  // namespace trainhost
