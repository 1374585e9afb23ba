#include "host/tools/commands.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <trainhost/cpp/error.hpp>

#include "host/tools/check_runner.hpp"
#include "host/tools/checks.hpp"
#include "host/tools/new_plugin.hpp"

namespace trainhost {
namespace {

/// Returns false after printing the help.
bool parse(CLI::App& app, const std::vector<std::string>& args) {
  try {
    app.parse(std::vector(args.rbegin(), args.rend()));
    return true;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}. See {} --help", error.what(), app.get_name()));
  }
}

}  // namespace

int new_plugin_command(const std::vector<std::string>& args) {
  CLI::App app("Writes a plugin as a CMake project, with a test.", "trainhost new-plugin");
  std::string folder;
  std::string language = "cpp";
  app.add_option("NAME", folder, "The folder to make; its name is the plugin's id")->required();
  app.add_option("--lang", language, "The plugin's language")
      ->check(CLI::IsMember({"c", "cpp"}))
      ->capture_default_str();
  if (parse(app, args)) write_plugin_project(folder, language);
  return 0;
}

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
  app.add_option("--argument", request.arguments, "Set a key of the made-up run")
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
  return parse(app, args) ? run_checks(request) : 0;
}

}  // namespace trainhost
