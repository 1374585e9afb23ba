#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <trainhost/cpp/error.hpp>
#include <vector>

#include "base/files.hpp"
#include "host/commands/commands.hpp"
#include "host/runtime/console.hpp"
#include "host/runtime/install_paths.hpp"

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

/// A closed standard stream would lend its number to the next file, which then gets console lines.
void fill_closed_streams() {
  int spare = 0;
  while (spare >= 0 && spare <= STDERR_FILENO) spare = ::open("/dev/null", O_RDWR);
  if (spare >= 0) ::close(spare);
}

/// Replaces this process with trainhost-tools, if the command is one of that program's.
void exec_tool(char** argv) {
  for (const std::string_view tool : {"new-plugin", "check-plugin"}) {
    if (argv[1] == nullptr || argv[1] != tool) continue;
    const fs::path program = install_prefix() / "libexec/trainhost-tools";
    ::execv(program.c_str(), argv);
    throw_system_error("start", program);
  }
}

int dispatch(const std::vector<std::string>& args) {
  for (const std::string& arg : args) console::hide_credentials_of(arg);
  struct Command {
    const char* name;
    int (*run)(const std::vector<std::string>&);
  };
  constexpr Command commands[] = {{"plugins", plugins_command},
                                  {"flush", flush_command},
                                  {"completion", completion_command},
                                  {"reference", reference_command}};
  for (const Command& command : commands) {
    if (!args.empty() && args[0] == command.name)
      return command.run({args.begin() + 1, args.end()});
  }
  return run_command(args);
}

}  // namespace
}  // namespace trainhost

int main(int argc, char** argv) {
  trainhost::fill_closed_streams();
  trainhost::skip_libtorch_teardown();
  try {
    trainhost::exec_tool(argv);
    return trainhost::dispatch({argv + 1, argv + argc});
  } catch (const trainhost::Error& error) {
    trainhost::console::error(error.what());
    return error.status() == TRAINHOST_INVALID_INPUT ? 2 : 1;
  } catch (const std::exception& error) {
    trainhost::console::error(error.what());
    return 1;
  }
}
