// The checks of how a plugin behaves over whole runs.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <optional>
#include <thread>

#include "base/files.hpp"
#include "tools/check_plugin/checks.hpp"
#include "tools/check_plugin/mock_run.hpp"
#include "tools/check_plugin/provided_extensions.hpp"

namespace trainhost {
namespace {

void whole_run(MockRun& run) {
  run.start();
  run.train();
  run.finish();
}

void evaluation_only_run(MockRun& run) {
  trainhost_test_set_argument(run.get(), "do_train", "false");
  run->state.max_steps = 0;
  run.create();
  trainhost_test_send(run.get(), TRAINHOST_EVENT_INIT_END);
  const double counts[] = {1, 2, 1};
  const trainhost_histogram histogram{TRAINHOST_HISTOGRAM_STRUCT_SIZE, 3, counts, -1, 1, 0, 2};
  trainhost_mock_queue_histogram(run.get(), "check/histogram", &histogram);
  trainhost_test_evaluate(run.get(), 2);
  trainhost_test_predict(run.get(), 2);
  trainhost_test_end(run.get(), TRAINHOST_EXIT_FINISHED);
}

void run_that_fails_at_once(MockRun& run) {
  run.create();
  trainhost_test_send(run.get(), TRAINHOST_EVENT_INIT_END);
  trainhost_test_end(run.get(), TRAINHOST_EXIT_FAILED);
}

/// Each logged name with its values, and the flags that were requested.
Json transcript(const MockRun& run) {
  Json values = {{"its requests", run->requested}};
  for (size_t i = 0; i < run->logged.count; ++i) {
    const auto& metric = *static_cast<const trainhost_metric*>(run->logged.items[i]);
    values[metric.name].push_back(json_number(metric.value));
  }
  for (size_t i = 0; i < run->logged_media.count; ++i) {
    const auto& media = *static_cast<const trainhost_media*>(run->logged_media.items[i]);
    values[media.name].push_back(media.text);
  }
  return values;
}

Json run_alone(const PluginUnderTest& tested, const std::string& folder) {
  MockRun run(tested, folder);
  whole_run(run);
  return transcript(run);
}

/// The same run, while a second instance starts later, sees other losses and ends sooner.
Json run_beside_another(const PluginUnderTest& tested, const std::string& folder) {
  MockRun run(tested, folder);
  std::optional<MockRun> other(std::in_place, tested, folder + "-other");
  run.start();
  other->start();
  for (const double loss : {50.0, 70.0}) other->step(loss);
  try {
    run.train();
  } catch (const Error&) {
    if (*(*other)->message == '\0') throw;
  }
  if (*(*other)->message != '\0' || (*other)->stop_asked != 0) {
    throw Error("one instance called the other's host table. Keep it in self, not in a global");
  }
  other->finish();
  other.reset();
  run.finish();
  return transcript(run);
}

size_t count_threads() {
  return std::distance(fs::directory_iterator("/proc/self/task"), fs::directory_iterator());
}

}  // namespace

void check_events(const PluginUnderTest& tested) {
  const std::pair<const char*, void (*)(MockRun&)> runs[] = {
      {"a whole run", whole_run},
      {"a run that only evaluates", evaluation_only_run},
      {"a run that fails at once", run_that_fails_at_once}};
  int number = 0;
  for (const auto& [name, simulate] : runs) {
    MockRun run(tested, fmt::format("run-{}", ++number));
    try {
      simulate(run);
      run.throw_if_failed();
    } catch (const Error& error) {
      const bool reads_batches =
          !tested.request.language_model &&
          std::ranges::any_of(std::array{"shape", "column"}, [&](const char* word) {
            return std::strstr(error.what(), word) != nullptr;
          });
      throw Error(
          fmt::format("in {}, {}{}", name, error.what(),
                      reads_batches ? ". If it is for language models, add --language_model" : ""));
    }
  }
  // A guard may well fail on these losses, so only a crash or a hang counts.
  MockRun diverging(tested, "diverging");
  diverging.start();
  for (const double loss : {NAN, INFINITY}) trainhost_test_step(diverging.get(), loss);
  if (anything_was_held_back()) {
    tested.remark =
        "it keeps the rules. Nothing was sent: to try its requests, give a server's URL with --set";
  }
}

void check_instances(const PluginUnderTest& tested) {
  const Json alone = run_alone(tested, "alone");
  const Json beside = run_beside_another(tested, "beside");
  if (alone == beside) return;
  // Clocks and sensors differ too, so a difference counts only if both runs repeat themselves.
  const Json beside_again = run_beside_another(tested, "beside-again");
  const Json alone_again = run_alone(tested, "alone-again");
  for (const auto& [name, values] : alone.items()) {
    const auto in = [&name](const Json& run) { return run.value(name, Json()); };
    if (values == in(alone_again) && in(beside) == in(beside_again) && values != in(beside)) {
      throw Error(
          fmt::format("a second instance changes {}. Keep state in self, not in globals", name));
    }
  }
}

void check_threads(const PluginUnderTest& tested) {
  using namespace std::chrono_literals;
  MockRun run(tested, "out");
  const size_t before = count_threads();
  whole_run(run);
  // A joined thread can stay listed for a moment.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (count_threads() > before) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error(fmt::format("{} of its threads outlived destroy, which must join them",
                              count_threads() - before));
    }
    std::this_thread::sleep_for(5ms);
  }
}

}  // namespace trainhost
