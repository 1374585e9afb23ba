// Prints the nanoseconds that the host spends on one event for one plugin, timing included.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "host/plugins/plugin_set.hpp"

int main() {
  using namespace trainhost;
  constexpr int plugin_count = 4;
  constexpr int events = 2'000'000;
  Library library;
  library.callbacks.on_step_end = [](void*, const trainhost_event*,
                                     trainhost_control*) -> trainhost_status {
    return TRAINHOST_OK;
  };
  PluginSet plugins;
  for (int i = 0; i < plugin_count; ++i)
    plugins.add({fmt::format("idle{}", i), &library, Json::object()});
  plugins.start();

  std::vector<double> rounds;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < events; ++i) plugins.fire(TRAINHOST_EVENT_STEP_END);
    const std::chrono::duration<double, std::nano> elapsed =
        std::chrono::steady_clock::now() - start;
    rounds.push_back(elapsed.count() / events / plugin_count);
  }
  std::ranges::sort(rounds);
  fmt::print("{:.2f} ns for each plugin and event\n", rounds[rounds.size() / 2]);
}
