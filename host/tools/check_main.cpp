// `trainhost check-plugin` as a program of its own, which the command starts for each check: it has
// no LibTorch to load, so it starts at once.
#include <cstdio>
#include <trainhost/cpp/error.hpp>

#include "host/tools/commands.hpp"

int main(int argc, char** argv) {
  try {
    return trainhost::check_plugin_command({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return dynamic_cast<const trainhost::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
