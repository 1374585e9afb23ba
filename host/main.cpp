#include <string>
#include <trainhost/cpp/error.hpp>
#include <vector>

#include "host/commands/commands.hpp"
#include "host/runtime/console.hpp"
#include "host/tools/commands.hpp"

namespace trainhost {
namespace {

int dispatch(const std::vector<std::string>& args) {
  struct Command {
    const char* name;
    int (*run)(const std::vector<std::string>&);
  };
  constexpr Command commands[] = {
      {"plugins", plugins_command},           {"new-plugin", new_plugin_command},
      {"check-plugin", check_plugin_command}, {"flush", flush_command},
      {"completion", completion_command},     {"reference", reference_command}};
  for (const Command& command : commands) {
    if (!args.empty() && args[0] == command.name)
      return command.run({args.begin() + 1, args.end()});
  }
  return run_command(args);
}

}  // namespace
}  // namespace trainhost

int main(int argc, char** argv) {
  try {
    return trainhost::dispatch({argv + 1, argv + argc});
  } catch (const trainhost::Error& error) {
    trainhost::console::error(error.what());
    return error.status() == TRAINHOST_INVALID_INPUT ? 2 : 1;
  } catch (const std::exception& error) {
    trainhost::console::error(error.what());
    return 1;
  }
}
