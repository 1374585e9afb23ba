#include "lib/delivery/record.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iterator>

#include "base/files.hpp"

namespace trainhost::delivery {
namespace {

constexpr double largest_exact_integer = 0x1p53;

void append_number(std::string& line, double value, bool whole = false) {
  if (!std::isfinite(value)) {
    line += json_number(value).dump();
  } else if (whole && std::abs(value) <= largest_exact_integer) {
    fmt::format_to(std::back_inserter(line), FMT_COMPILE("{}"), static_cast<int64_t>(value));
  } else {
    const size_t start = line.size();
    fmt::format_to(std::back_inserter(line), FMT_COMPILE("{}"), value);
    if (line.find_first_of(".e", start) == std::string::npos) line += ".0";
  }
}

void append_text(std::string& line, std::string_view text) {
  const auto is_plain = [](unsigned char byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) {
    ((line += '"') += text) += '"';
  } else {
    line += dump_json(text);
  }
}

void append_histogram(std::string& line, const trainhost_histogram& histogram) {
  line += R"({"counts":[)";
  for (uint32_t i = 0; i < histogram.bucket_count; ++i) {
    if (i > 0) line += ',';
    const double count = histogram.counts[i];
    append_number(line, count, count == std::floor(count));
  }
  append_number(line += R"(],"min":)", histogram.min);
  append_number(line += R"(,"max":)", histogram.max);
  line += '}';
}

/// Leaves the object open.
void begin_line(std::string& line, std::string_view kind, const Event& event) {
  line.clear();
  fmt::format_to(std::back_inserter(line),
                 FMT_COMPILE(R"({{"kind":"{}","time_ms":{},"step":{},"epoch":)"), kind, now_ms(),
                 event.step());
  append_number(line, std::isfinite(event.state().epoch) ? event.state().epoch : 0);
}

bool is_number(const Json& value) {
  return value.is_number() || value == "NaN" || value == "Infinity" || value == "-Infinity";
}

bool is_metric(const Json& value) {
  if (!value.is_object()) return is_number(value);
  const Json& counts = value.at("counts");
  return counts.is_array() && std::all_of(counts.begin(), counts.end(), is_number) &&
         is_number(value.at("min")) && is_number(value.at("max"));
}

int64_t whole_number(const Json& fields, const char* name) {
  const Json& value = fields.at(name);
  if (!value.is_number_integer() || std::abs(value.get<double>()) > largest_exact_integer) {
    throw Error("no whole number");
  }
  return value;
}

}  // namespace

int64_t now_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

void encode_metrics(std::string& line, const Event& event, bool with_histograms) {
  begin_line(line, "metrics", event);
  line += R"(,"metrics":{)";
  for (const trainhost_metric* metric : event.metrics()) {
    const bool whole = metric->kind == TRAINHOST_METRIC_INT;
    const bool number = whole || metric->kind == TRAINHOST_METRIC_FLOAT;
    const bool histogram = with_histograms && metric->kind == TRAINHOST_METRIC_HISTOGRAM;
    if (!number && !histogram) continue;
    if (line.back() != '{') line += ',';
    append_text(line, metric->name);
    line += ':';
    if (number) {
      append_number(line, metric->value, whole);
    } else {
      append_histogram(line, *metric->histogram);
    }
  }
  line += "}}";
}

std::string encode_files(const Event& event, int64_t attachment, std::string_view name) {
  std::string line;
  begin_line(line, "files", event);
  return fmt::format(R"({},"attachment":{},"name":{}}})", line, attachment, dump_json(name));
}

std::string encode_exit(const Event& event) {
  std::string line;
  begin_line(line, "exit", event);
  return fmt::format(R"({},"exit_code":{},"exit_reason":{},"message":{}}})", line, event->exit_code,
                     event->exit_reason, dump_json(event->exit_message));
}

std::optional<Record> decode_record(std::string_view line) try {
  // Not parse_json: a metric given twice is no reason to lose the record.
  Json fields = Json::parse(line, [](int depth, Json::parse_event_t, Json&) {
    if (depth > max_json_depth) throw Error("nested too deeply");
    return true;
  });
  Record record{.time_ms = whole_number(fields, "time_ms"),
                .step = whole_number(fields, "step"),
                .epoch = fields.at("epoch")};
  const std::string kind = fields.at("kind");
  if (kind == "metrics") {
    record.metrics = std::move(fields.at("metrics"));
    if (!record.metrics.is_object() ||
        !std::all_of(record.metrics.begin(), record.metrics.end(), is_metric)) {
      return std::nullopt;
    }
  } else if (kind == "files") {
    record.kind = Record::Kind::files;
    record.attachment = whole_number(fields, "attachment");
    record.name = fields.at("name");
    if (!stays_inside_folder(record.name)) return std::nullopt;
  } else if (kind == "exit") {
    record.kind = Record::Kind::exit;
    record.exit_code = static_cast<int>(whole_number(fields, "exit_code"));
    record.exit_reason = static_cast<uint32_t>(whole_number(fields, "exit_reason"));
    record.message = fields.at("message");
  } else {
    return std::nullopt;
  }
  return record;
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace trainhost::delivery
