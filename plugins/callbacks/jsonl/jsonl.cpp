// Writes each log record as one line of JSON to output_dir/metrics.jsonl.
#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <trainhost/plugin.hpp>

#include "base/json.hpp"
#include "lib/tracking/log_file.hpp"
#include "lib/tracking/log_position.hpp"

namespace trainhost {
namespace {

// Every line opens with its step, so a resume finds its place without parsing JSON.
constexpr std::string_view line_opening = R"({"step":)";

void append_number(std::string& line, double value, bool is_count) {
  constexpr double largest_exact_integer = 0x1p53;
  if (!std::isfinite(value)) {
    line += dump_json(json_number(value));
  } else if (is_count && std::abs(value) <= largest_exact_integer) {
    line += fmt::format_int(static_cast<int64_t>(value)).c_str();
  } else {
    const size_t start = line.size();
    fmt::format_to(std::back_inserter(line), FMT_COMPILE("{}"), value);
    if (line.find_first_of(".e", start) == std::string::npos) line += ".0";
  }
}

void append_key(std::string& line, std::string_view name) {
  const bool is_plain = std::ranges::all_of(name, [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  });
  if (is_plain) {
    line.append(",\"").append(name).append("\":");
  } else {
    line.append(",").append(dump_json(name)).append(":");
  }
}

void append_histogram(std::string& line, const trainhost_histogram& histogram) {
  line += R"({"counts":[)";
  for (uint32_t i = 0; i < histogram.bucket_count; ++i) {
    if (i > 0) line += ',';
    append_number(line, histogram.counts[i],
                  histogram.counts[i] == std::floor(histogram.counts[i]));
  }
  line += ']';
  for (const auto& [name, value] : {std::pair{"min", histogram.min},
                                    {"max", histogram.max},
                                    {"sum", histogram.sum},
                                    {"sum_of_squares", histogram.sum_of_squares}}) {
    append_key(line, name);
    append_number(line, value, false);
  }
  line += '}';
}

/// How much of an old log to keep: whole lines, up to the first record that does not survive.
size_t surviving_size(std::string_view log, Survivors& survivors) {
  size_t size = 0;
  for (size_t end = 0; (end = log.find('\n', size)) != std::string_view::npos; size = end + 1) {
    const std::string_view line = log.substr(size, end - size);
    if (line.starts_with('\0')) break;  // what a power cut leaves of an unsynced block
    if (!line.starts_with(line_opening)) continue;
    int64_t step = 0;
    std::from_chars(line.data() + line_opening.size(), line.data() + line.size(), step);
    if (!survivors.admit(step)) break;
  }
  return size;
}

class Jsonl {
 public:
  static constexpr uint32_t state_version = 1;

  explicit Jsonl(Host host) : host_(host) {
    if (host.option("file").text().empty()) throw InputError("file must not be empty");
  }

  void on_train_begin(Event&) { open(); }
  void on_predict(Event& event) { on_log(event); }

  void on_log(Event& event) {
    line_.assign(line_opening).append(fmt::format_int(event.step()).c_str());
    for (const trainhost_metric* metric : event.metrics()) {
      if (metric->kind > TRAINHOST_METRIC_HISTOGRAM || metric->name == std::string_view("step")) {
        continue;
      }
      append_key(line_, metric->name);
      if (metric->kind == TRAINHOST_METRIC_HISTOGRAM) {
        append_histogram(line_, *metric->histogram);
      } else {
        append_number(line_, metric->value, metric->kind == TRAINHOST_METRIC_INT);
      }
    }
    line_ += "}\n";
    open();
    position_.count(event.step());
    file_->append(line_);
  }

  void on_exit(Event&) {
    if (file_) file_->sync();
  }

  std::string save_state() {
    open();
    file_->sync();
    return dump_json(position_);
  }
  void load_state(std::string_view bytes, uint32_t) {
    saved_ = parse_json(bytes, "its saved state").get<LogPosition>();
  }

 private:
  /// Not before there is a reason to: `trainhost flush` must leave the file as it is.
  void open() {
    if (file_) return;
    const fs::path path =
        fs::path(host_.argument("output_dir").text()) / expand_home(host_.option("file").text());
    fs::create_directories(path.parent_path());
    if (fs::is_regular_file(path)) {
      Survivors survivors = host_.argument("do_train").boolean()
                                ? Survivors(host_.state(), saved_)
                                : Survivors(LogPosition{INT64_MAX, INT64_MAX});
      const size_t size = surviving_size(MappedFile(path).bytes(), survivors);
      fs::resize_file(path, size);
      position_ = survivors.reached();
    }
    file_.emplace(path);
  }

  Host host_;
  std::optional<LogPosition> saved_;
  LogPosition position_;
  std::optional<LogFile> file_;
  std::string line_;
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::Jsonl,
                 {.id = "jsonl",
                  .version = TRAINHOST_VERSION,
                  .description = "Writes each log record as a line of JSON",
                  .flags = TRAINHOST_PLUGIN_LOGGER,
                  .provides = "report_to:jsonl",
                  .options = {
                      trainhost::option("file", TRAINHOST_TYPE_STRING, "metrics.jsonl",
                                        "Where to write, relative to output_dir"),
                  }})
