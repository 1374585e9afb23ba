// The checks of ext/state.h.
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "tools/check_plugin/checks.hpp"
#include "tools/check_plugin/guarded_buffer.hpp"
#include "tools/check_plugin/mock_run.hpp"

namespace trainhost {
namespace {

struct Saved {
  uint32_t version;
  std::string bytes;
  trainhost_state state;
  bool is_repeatable;  ///< false if it holds a clock, say, and so never repeats
};

Saved train_and_save(const PluginUnderTest& tested) {
  MockRun run(tested, "out");

  run.start();
  run.train();
  if (run->created == 0) throw NotApplicable("it detached or paused before it could be saved");
  const std::string bytes = run.save_state();
  const bool is_repeatable = run.save_state() == bytes;
  trainhost_test_end(run.get(), TRAINHOST_EXIT_INTERRUPTED);
  run.throw_if_failed();
  return {run.state_extension()->format_version, bytes, run->state, is_repeatable};
}

/// The bytes are gone after the call, as the ABI allows.
trainhost_status load(MockRun& run, uint32_t version, std::string_view bytes) {
  run.create();
  const GuardedBuffer guarded(bytes);
  return run.state_extension()->load(run->self, version, guarded.data(), bytes.size());
}

void check_no_secrets(const PluginUnderTest& tested, const std::string& bytes) {
  const Json options = tested.options();
  for (const trainhost_option& option : tested.library().options) {
    const Json& value = options[option.name];
    constexpr size_t shortest = 4;  // less would turn up by chance
    if ((option.flags & TRAINHOST_OPTION_SECRET) != 0 && value.is_string() &&
        value.get<std::string>().size() >= shortest &&
        bytes.find(value.get<std::string>()) != std::string::npos) {
      throw Error(fmt::format("its saved state holds the secret option {}", option.name));
    }
  }
}

}  // namespace

void check_state(const PluginUnderTest& tested) {
  const Saved saved = train_and_save(tested);
  check_no_secrets(tested, saved.bytes);

  MockRun resumed(tested, "out");
  resumed->state = saved.state;
  resumed->state.resumed_step = saved.state.global_step;
  resumed->state.max_steps += 1;
  resumed.check_status("loading what it had just saved", load(resumed, saved.version, saved.bytes));
  resumed.start();
  // A logger's state tells where it is writing, which moves on with each attempt.
  const bool must_repeat =
      saved.is_repeatable && !tested.library().has_flag(TRAINHOST_PLUGIN_LOGGER);
  if (const std::string again = resumed.save_state(); must_repeat && again != saved.bytes) {
    const auto place = std::ranges::mismatch(again, saved.bytes).in1 - again.begin();
    throw Error(fmt::format("it saved {} bytes, and after loading them {} that differ from byte {}",
                            saved.bytes.size(), again.size(), place));
  }
  resumed.step(2);
  resumed.finish();
}

void check_bad_state(const PluginUnderTest& tested) {
  const Saved saved = train_and_save(tested);
  const auto accepts = [&](const std::string& what, uint32_t version, std::string_view bytes) {
    fmt::print(stderr, "loading {}\n", what);  // the last line before a crash
    MockRun run(tested, "out");
    if (load(run, version, bytes) == TRAINHOST_OK) return true;
    if (*run->message == '\0') throw Error("it refused " + what + " without calling set_error");
    return false;
  };

  const size_t size = saved.bytes.size();
  accepts("no bytes", saved.version, "");
  for (const size_t kept : {size_t{1}, size / 2, size - 1}) {
    if (kept == 0 || kept >= size) continue;
    accepts(fmt::format("the first {} of {} bytes", kept, size), saved.version,
            saved.bytes.substr(0, kept));
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (const size_t length : {size_t{3}, size, size + 4096}) {
    std::string noise(length, '\0');
    std::ranges::generate(noise, [&] { return static_cast<char>(random()); });
    accepts(fmt::format("{} random bytes", length), saved.version, noise);
  }
  if (accepts("a newer format", saved.version + 1, saved.bytes)) {
    throw Error("it accepts a format_version above its own, which it cannot know how to read");
  }
}

}  // namespace trainhost
