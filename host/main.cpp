#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/interfaces/foreign_configs.hpp"
#include "base/logging.hpp"
#include "host/app/application.hpp"
#include "host/app/flush.hpp"
#include "host/app/generate.hpp"
#include "host/app/merge.hpp"
#include "host/app/start_report.hpp"
#include "host/config/load_settings.hpp"

namespace trainhost {
namespace {

/// LibTorch takes a tenth of a second to unregister its operators. Exit handlers run in reverse, so
/// this one comes after the plugins' static destructors and before LibTorch's.
void skip_libtorch_teardown() {
#ifndef __SANITIZE_ADDRESS__  // the leak check comes later still
  ::on_exit(
      [](int code, void* /*unused*/) {
        std::fflush(nullptr);
        std::_Exit(code);
      },
      nullptr);
#endif
}

/// A closed standard stream would give its number to the next file, which then gets console lines.
void fill_closed_streams() {
  int spare = 0;
  while (spare >= 0 && spare <= STDERR_FILENO) spare = ::open("/dev/null", O_RDWR);
  if (spare >= 0) ::close(spare);
}

/// Replaces this process with trainhost-tools, if the command is one of that program's.
void exec_tool(char** argv) {
  for (const std::string_view tool :
       {"new-plugin", "check-plugin", "plugins", "reference", "completion", "status", "control"}) {
    if (argv[1] == nullptr || argv[1] != tool) continue;
    const fs::path program = install_prefix() / "libexec/trainhost-tools";
    ::execv(program.c_str(), argv);
    throw_system_error("start", program);
  }
}

void translate_foreign_configs(Settings& settings) {
  const auto holds_one = [](const Setting* key) { return key->has(any_form) && key->is_set(); };
  if (std::ranges::none_of(settings.all(), holds_one)) return;
  PluginSet plugins;
  PluginObject<ForeignConfigs>(plugins, {})->translate(settings.finder());
}

int run(std::vector<std::string> args) {
  for (const std::string& arg : args) logging::hide_credentials_of(arg);
  if (!args.empty() && args[0] == "generate") return generate({args.begin() + 1, args.end()});
  if (!args.empty() && args[0] == "merge") return merge({args.begin() + 1, args.end()});
  if (!args.empty() && args[0] == "sft") args[0] = "--sft=true";
  const bool flushes = !args.empty() && args[0] == "flush";
  if (flushes) args.erase(args.begin());
  Settings settings;
  const std::optional<CommandLine> line = parse_command_line(args, settings, version_text());
  if (!line) return 0;
  signals::install();
  if (flushes) return flush(*line, true);
  load_settings(*line, settings, translate_foreign_configs);
  {
    Application application(*line, settings);
    const int code = application.run();
    if (code != 0 || !application.had_ended()) return code;
  }
  return flush(*line, false);  // exit code 0 must not hide a backup that was left unsent
}

}  // namespace
}  // namespace trainhost

int main(int argc, char** argv) {
  trainhost::fill_closed_streams();
  trainhost::skip_libtorch_teardown();
  return trainhost::logging::report_errors([&] {
    trainhost::exec_tool(argv);
    return trainhost::run({argv + 1, argv + argc});
  });
}
