// trainhost check-plugin: its command line.
#include <fmt/format.h>

#include "tools/check_plugin/checks.hpp"
#include "tools/check_plugin/runner.hpp"
#include "tools/commands.hpp"
#include "tools/parse_arguments.hpp"

namespace trainhost {

int check_plugin_command(const std::vector<std::string>& args) {
  CLI::App app("Tests a plugin against the ABI, each check in a process of its own.",
               "trainhost check-plugin");
  std::vector<std::string> names;
  std::string footer = "Checks:";
  for (const Check& check : all_checks()) {
    names.emplace_back(check.name);
    footer += fmt::format("\n  {:<11} {}", check.name, check.description);
  }
  app.footer(footer);
  app.get_formatter()->enable_footer_formatting(false);

  CheckRequest request;
  app.add_option("PATH", request.library, "The plugin's .so file, or a bundled plugin's name")
      ->required();
  app.add_option("--set", request.options, "Set one of its options")
      ->type_name("OPTION=VALUE")
      ->allow_extra_args(false);
  app.add_option("--argument", request.arguments, "Set a key of the mock run")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--data", request.data_file, "A file that a data plugin can read")
      ->check(CLI::ExistingFile)
      ->option_text("FILE");
  CLI::Option* only = app.add_option("--only", request.only, "Run one check")
                          ->check(CLI::IsMember(names))
                          ->option_text("CHECK");
  app.add_flag("--in_process,--in-process", request.in_process,
               "Run that check in this process and with no time limit, for a debugger")
      ->needs(only);
  app.add_option("--timeout", request.timeout_seconds, "The time limit of each check")
      ->check(CLI::Range(0.001, 86400.0))
      ->option_text("SECONDS [60]");
  return parse_arguments(app, args) ? run_checks(request) : 0;
}

}  // namespace trainhost
