// Notes when each step begins and ends, on the clock of Python's time.monotonic().
#include <chrono>
#include <fstream>
#include <trainhost/plugin.hpp>
#include <vector>

namespace {

struct Stopwatch {
  trainhost::Host host;
  std::vector<std::chrono::nanoseconds> times;

  void on_step_begin(trainhost::Event& /*event*/) { note(); }
  void on_step_end(trainhost::Event& /*event*/) { note(); }

  void on_train_end(trainhost::Event& /*event*/) const {
    std::ofstream file(host.argument("output_dir").text() + "/stopwatch.txt");
    for (const std::chrono::nanoseconds time : times) file << time.count() << '\n';
  }

  void note() { times.push_back(std::chrono::steady_clock::now().time_since_epoch()); }
};

}  // namespace

TRAINHOST_PLUGIN(Stopwatch, {.id = "stopwatch", .version = "1"})
