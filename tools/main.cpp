// trainhost-tools: the commands that do not train. `trainhost COMMAND` execs this program, which
// shares the host's plugin loader but links no LibTorch.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <ranges>
#include <trainhost/cpp/error.hpp>

#include "base/logging.hpp"
#include "tools/commands.hpp"

namespace trainhost {
namespace {

int dispatch(const std::vector<std::string>& args) {
  const std::map<std::string, int (*)(const std::vector<std::string>&)> commands = {
      {"new-plugin", new_plugin_command}, {"check-plugin", check_plugin_command},
      {"plugins", plugins_command},       {"reference", reference_command},
      {"completion", completion_command}, {"status", status_command},
      {"control", control_command},
  };
  for (const std::string& arg : args) logging::hide_credentials_of(arg);
  if (args.empty() || !commands.contains(args[0])) {
    throw InputError(
        fmt::format("usage: trainhost-tools {} ...", fmt::join(std::views::keys(commands), "|")));
  }
  return commands.at(args[0])({args.begin() + 1, args.end()});
}

}  // namespace
}  // namespace trainhost

int main(int argc, char** argv) {
  return trainhost::logging::report_errors(
      [&] { return trainhost::dispatch({argv + 1, argv + argc}); });
}
