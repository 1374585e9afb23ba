// Pauses the run before this attempt's time is up.
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <trainhost/run.hpp>
#include <utility>
#include <vector>

namespace trainhost {
namespace {

using Seconds = std::chrono::duration<double>;

/// "3h50m", "3:50:00", "1-12:00:00" or "90". "3:50" is none: Slurm reads it as minutes and
/// seconds, and people as hours and minutes.
std::optional<double> parse_seconds(std::string_view text) {
  std::vector<double> numbers;
  std::string units;  // the character after each number
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const auto [next, error] =
        std::from_chars(at, end, numbers.emplace_back(), std::chars_format::fixed);
    if (*at < '0' || *at > '9' || error != std::errc()) return std::nullopt;
    units += next == end ? '$' : *next;
    at = next == end ? end : next + 1;
  }
  if (units == "$" || units == "::$" || units == "-::$") {
    units = std::string("dhms").substr(4 - units.size());
  }
  constexpr std::pair<char, double> lengths[] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};
  double seconds = 0;
  size_t read = 0;
  for (const auto& [unit, length] : lengths) {
    if (read < units.size() && units[read] == unit) seconds += numbers[read++] * length;
  }
  if (read == 0 || read != units.size()) return std::nullopt;
  return seconds;
}

std::optional<Seconds> read_duration(const Host& host, const std::string& name) {
  const Value value = host.option(name.c_str());
  if (!value.is_set()) return std::nullopt;
  std::optional<double> seconds;
  if (value.type() == TRAINHOST_TYPE_STRING) seconds = parse_seconds(value.text());
  if (value.type() == TRAINHOST_TYPE_INT || value.type() == TRAINHOST_TYPE_FLOAT) {
    seconds = value.number();
  }
  if (!seconds || *seconds < 0 || *seconds > 1e9) {
    throw InputError(name + " is " + value.json() +
                     R"(. Write a time such as "3h50m", "3:50:00" or a number of seconds)");
  }
  return Seconds(*seconds);
}

Seconds read_budget(const Host& host) {
  if (const std::optional<Seconds> limit = read_duration(host, "limit")) {
    if (limit->count() == 0) throw InputError("limit is 0. Raise it, or leave the plugin out");
    return *limit;
  }
  const char* variable = std::getenv("SLURM_JOB_END_TIME");
  const std::optional<double> end = parse_seconds(variable == nullptr ? "" : variable);
  // Slurm's clock is the calendar's, in seconds since 1970.
  if (end && *end > 0) return Seconds(*end) - std::chrono::system_clock::now().time_since_epoch();
  throw InputError(
      R"(it has no limit, and SLURM_JOB_END_TIME gives none. Set limit, for example to "3h50m")");
}

/// "3:50:00"
std::string clock_text(Seconds time) {
  const int64_t seconds = std::llround(std::max(time.count(), 0.0));
  const auto padded = [](int64_t part) { return (part < 10 ? ":0" : ":") + std::to_string(part); };
  return std::to_string(seconds / 3600) + padded(seconds / 60 % 60) + padded(seconds % 60);
}

class TimeLimit {
 public:
  explicit TimeLimit(Host host) : host_(host) {
    if (const std::optional<Seconds> margin = read_duration(host, "margin")) {
      if (*margin >= budget_ && host.option("limit").is_set()) {
        throw InputError("margin takes up the whole limit. Lower it");
      }
      margin_ = *margin;
    }
  }

  void on_train_begin(Event& /*event*/) {
    last_look_ = elapsed();
    if (pauses_ && host_.argument("resume_from_checkpoint").json() != R"("auto")") {
      host_.warn("for the same command to go on after a pause, add --resume_from_checkpoint auto");
    }
  }

  void on_step_end(Event& event) {
    has_stepped_ = true;
    if (!is_time_up() || event.step() >= event.state().max_steps) return;
    if (pauses_) {
      run_.request_pause(reason());
    } else {
      host_.request_stop(reason());
    }
  }

  /// A pause cuts an evaluation short, and the next attempt begins with it. Before its first step
  /// an attempt does not pause, so each one gets further than the last.
  void on_prediction_step(Event& event) {
    if (is_time_up() && pauses_ && has_stepped_ && !event.is_last_batch()) {
      run_.request_pause(reason());
    }
  }

 private:
  [[nodiscard]] Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

  /// Whether the next chance to pause may come too late.
  bool is_time_up() {
    const Seconds now = elapsed();
    longest_wait_ = std::max(longest_wait_, now - std::exchange(last_look_, now));
    return now + longest_wait_ + margin_ >= budget_;
  }

  [[nodiscard]] std::string reason() const {
    return clock_text(elapsed()) + " of the " + clock_text(budget_) + " allowed have passed";
  }

  Host host_;
  Run run_{host_};
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Seconds budget_ = read_budget(host_);
  Seconds margin_ = std::clamp(budget_ / 10, Seconds(0), Seconds(120));
  bool pauses_ = host_.option("action").text() == "pause";
  bool has_stepped_ = false;
  Seconds last_look_{};
  Seconds longest_wait_{};
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(
    trainhost::TimeLimit,
    {.id = "time_limit",
     .version = TRAINHOST_VERSION,
     .description = "Saves and pauses the run before this attempt's time is up",
     .options =
         {
             trainhost::option("limit", TRAINHOST_TYPE_ANY, nullptr,
                               "This attempt's time: \"3h50m\", \"3:50:00\" or seconds. By default "
                               "until SLURM_JOB_END_TIME"),
             trainhost::option("margin", TRAINHOST_TYPE_ANY, nullptr,
                               "The time left for the last save and the exit. By default a tenth "
                               "of the limit, and at most 2 minutes"),
             trainhost::choice("action", "pause|stop", "pause",
                               "pause exits with 75, to go on later. stop ends the training for "
                               "good, and writes the final model"),
         },
     .required_host_minor = 1})
