// Calls a webhook when the run ends, fails or is interrupted, and when it reaches a new best.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <trainhost/plugin.hpp>

#include "chat_text.hpp"
#include "webhook.hpp"

namespace trainhost::notify {
namespace {

namespace fs = std::filesystem;

constexpr const char* url_variable = "TRAINHOST_NOTIFY_URL";

std::string read_url(Host host) {
  const char* variable = std::getenv(url_variable);  // NOLINT(concurrency-mt-unsafe): none is set
  std::string url = host.option("url").text_or(variable == nullptr ? "" : variable);
  url.erase(url.find_last_not_of(" \t\r\n") + 1);
  if (url.empty()) {
    throw InputError(std::string("it has no webhook. Put its URL in ") + url_variable +
                     ", or in the option url");
  }
  const size_t host_at = url.starts_with("https://") ? 8 : url.starts_with("http://") ? 7 : 0;
  const auto is_blank = [](unsigned char byte) { return byte <= ' '; };
  if (host_at == 0 || host_at == url.size() || url[host_at] == '/' ||
      std::ranges::any_of(url, is_blank)) {
    throw InputError(std::string(host.option("url").is_set() ? "url" : url_variable) +
                     " must be an http:// or https:// address with no spaces; copy it again");
  }
  return url;
}

double read_timeout(Host host) {
  const double timeout = host.option("timeout").number();
  if (timeout > 0 && timeout <= 600) return timeout;
  throw InputError("timeout is " + host.option("timeout").json() +
                   "; give seconds above 0, and 600 at most");
}

std::set<std::string> read_events(Host host) {
  const std::set<std::string> known = {"end", "failure", "interrupt", "best"};
  std::set<std::string> events;
  for (const Value& each : host.option("events").items()) {
    if (!known.contains(each.text())) {
      throw InputError("events has " + each.json() + "; choose from end, failure, interrupt, best");
    }
    events.insert(each.text());
  }
  if (events.empty())
    throw InputError(
        "events is empty, so it would send nothing. Name one, or do not load the plugin");
  return events;
}

/// With `digits` 0, as many as tell it from any other number.
std::string number_text(double value, int digits = 0) {
  std::array<char, 48> text{};
  if (digits == 0) {
    std::to_chars(text.data(), &text.back(), value);
  } else {
    std::to_chars(text.data(), &text.back(), value, std::chars_format::general, digits);
  }
  return text.data();
}

class Notify {
 public:
  static constexpr uint32_t state_version = 1;

  explicit Notify(Host host)
      : host_(host),
        events_(read_events(host)),
        metric_(host.argument("metric_for_best_model").text_or("")),
        greater_is_better_(!metric_.empty() && host.argument("greater_is_better").boolean()),
        webhook_(host, read_url(host), read_timeout(host)) {
    if (metric_.empty()) metric_ = "eval_loss";
    const bool evaluates = host.argument("eval_strategy").text_or("no") != "no";
    if (!evaluates && events_ == std::set<std::string>{"best"}) {
      throw InputError(
          R"(only an evaluation finds a new best, and this run has none. Set eval_strategy to "steps" or "epoch")");
    }
  }

  void on_train_begin(Event& event) {
    is_training_ = true;
    improve(event.state().best_metric);
    announced_ = best_;
    // What was announced after the checkpoint is not in the saved state.
    std::error_code missing;
    if (event.state().resumed_step < 0) fs::remove(announced_file(), missing);
    std::string line;
    std::getline(std::ifstream(announced_file()), line);
    if (const double value = parse(line); is_better(value, announced_)) announced_ = value;
  }
  void on_train_end(Event&) { is_training_ = false; }

  void on_evaluate(Event& event) {
    metrics_ = {};
    for (const trainhost_metric* metric : event.metrics()) {
      if (metric->kind < TRAINHOST_METRIC_HISTOGRAM) metrics_.add(metric->name, metric->value);
    }
    latest_ = event.metric(metric_).value_or(NAN);
    // As for the host, an evaluation before the first step sets no best.
    if (!is_training_ || event.step() == 0 || !improve(latest_)) return;
    if (!events_.contains("best") || !is_better(best_, announced_)) return;
    announced_ = best_;
    const std::string news = "New best " + metric_ + " " + number_text(best_, 4) + " at step " +
                             std::to_string(event.step());
    webhook_.post({payload("best", news, event),
                   [file = announced_file(), line = save_state()] { replace(file, line); }});
  }

  void on_exit(Event& event) {
    const uint32_t reason = event->exit_reason;
    const bool has_ended = reason == TRAINHOST_EXIT_FINISHED || reason == TRAINHOST_EXIT_STOPPED;
    const bool is_interrupted = reason == TRAINHOST_EXIT_INTERRUPTED;
    const char* kind = has_ended ? "end" : is_interrupted ? "interrupt" : "failure";
    if (reason == TRAINHOST_EXIT_DETACHED || !events_.contains(kind)) return webhook_.close();

    std::string news = event->exit_message;
    if (!has_ended && !is_interrupted) {
      news = "Failed at step " + std::to_string(event.step()) + ": " + news;
    }
    if (news.empty()) news = "Ended at step " + std::to_string(event.step());
    if (!std::isnan(latest_)) news += ". Last " + metric_ + " " + number_text(latest_, 4);
    if (is_better(best_, latest_)) news += ". Best " + metric_ + " " + number_text(best_, 4);
    webhook_.close(Message{payload(kind, news, event), {}});
  }

  /// "1 VALUE METRIC": the format, and the best so far.
  [[nodiscard]] std::string save_state() const { return "1 " + number_text(best_) + " " + metric_; }
  void load_state(std::string_view bytes, uint32_t /*version*/) {
    if (!bytes.starts_with("1 ")) throw InputError("its saved state is damaged");
    best_ = parse(bytes);
  }

 private:
  /// The value in a saved line; NaN if it is damaged, or another metric's.
  [[nodiscard]] double parse(std::string_view line) const {
    if (!line.starts_with("1 ")) return NAN;
    double value = NAN;
    const char* end = line.data() + line.size();
    const char* rest = std::from_chars(line.data() + 2, end, value).ptr;
    return std::string_view(rest, end) == " " + metric_ ? value : NAN;
  }

  static void replace(const fs::path& file, const std::string& line) {
    const fs::path draft = file.string() + ".new";
    if (std::ofstream(draft) << line << '\n' << std::flush) return fs::rename(draft, file);
    throw Error("cannot write " + draft.string() + ", so a resumed run may repeat a message");
  }

  [[nodiscard]] fs::path announced_file() const {
    return fs::path(host_.argument("output_dir").text()) / ("." + host_.instance_name() + ".best");
  }

  [[nodiscard]] bool is_better(double value, double than) const {
    return std::isfinite(value) &&
           (std::isnan(than) || (greater_is_better_ ? value > than : value < than));
  }
  bool improve(double value) {
    if (!is_better(value, best_)) return false;
    best_ = value;
    return true;
  }

  [[nodiscard]] JsonObject payload(const char* kind, const std::string& news,
                                   const Event& event) const {
    const std::string output_dir = host_.argument("output_dir").text();
    const std::string name =
        host_.argument("run_name").text_or(fs::path(output_dir).filename().string());
    const std::string message = shortened(name + ": " + news);
    JsonObject body;
    body.add("text", for_slack(message));
    if (host_.option("payload").text() == "text") return body;
    body.add("mrkdwn", false)
        .add("content", for_discord(message))
        .add_json("allowed_mentions", R"({"parse":[]})")
        .add("message", message)
        .add("event", kind)
        .add("run_name", name)
        .add("output_dir", output_dir)
        .add("step", event.step())
        .add("max_steps", event.state().max_steps)
        .add("metrics", metrics_);
    if (!std::isnan(best_))
      body.add("best", JsonObject().add("metric", metric_).add("value", best_));
    if (event->type == TRAINHOST_EVENT_EXIT) body.add("exit_code", event->exit_code);
    return body;
  }

  Host host_;
  std::set<std::string> events_;
  std::string metric_;
  bool greater_is_better_;
  bool is_training_ = false;
  double best_ = NAN;
  double announced_ = NAN;
  double latest_ = NAN;
  JsonObject metrics_;  ///< of the latest evaluation
  Webhook webhook_;
};

}  // namespace
}  // namespace trainhost::notify

TRAINHOST_PLUGIN(
    trainhost::notify::Notify,
    {.id = "notify",
     .version = TRAINHOST_VERSION,
     .description = "Calls a webhook at the end, on failure and on a new best",
     .flags = TRAINHOST_PLUGIN_LOGGER,
     .options =
         {trainhost::option("url", TRAINHOST_TYPE_STRING, nullptr,
                            "The webhook. If unset: TRAINHOST_NOTIFY_URL", TRAINHOST_OPTION_SECRET),
          trainhost::option("events", TRAINHOST_TYPE_LIST,
                            R"(["end", "failure", "interrupt", "best"])", "When to send a message"),
          trainhost::choice("payload", "full|text", "full",
                            "With text, the JSON has no other key, as strict receivers need"),
          trainhost::option("timeout", TRAINHOST_TYPE_FLOAT, "5",
                            "Seconds that one message may take, its repeats included")},
     .required_host_minor = 1})
