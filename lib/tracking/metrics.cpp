#include "lib/tracking/metrics.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <cmath>

#include "base/json.hpp"

namespace trainhost {
namespace {

void append_number(std::string& json, double value, bool is_count = false) {
  constexpr double largest_exact_integer = 0x1p53;
  if (!std::isfinite(value)) {
    json += dump_json(json_number(value));
  } else if (is_count && std::abs(value) <= largest_exact_integer) {
    json += fmt::format_int(static_cast<int64_t>(value)).c_str();
  } else {
    const size_t start = json.size();
    fmt::format_to(std::back_inserter(json), FMT_COMPILE("{}"), value);
    if (json.find_first_of(".e", start) == std::string::npos) json += ".0";
  }
}

void append_key(std::string& json, std::string_view name) {
  const bool is_plain = std::ranges::all_of(name, [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  });
  if (json.back() != '{') json += ',';
  if (is_plain) {
    json.append("\"").append(name).append("\":");
  } else {
    json.append(dump_json(name)).append(":");
  }
}

void append_histogram(std::string& json, const trainhost_histogram& histogram) {
  json += R"({"counts":[)";
  for (const double count : std::span(histogram.counts, histogram.bucket_count)) {
    if (json.back() != '[') json += ',';
    append_number(json, count, count == std::floor(count));
  }
  append_number(json += R"(],"min":)", histogram.min);
  append_number(json += R"(,"max":)", histogram.max);
  append_number(json += R"(,"sum":)", histogram.sum);
  append_number(json += R"(,"sum_of_squares":)", histogram.sum_of_squares);
  json += '}';
}

}  // namespace

std::string grouped_name(std::string_view metric) {
  std::string name(metric);
  if (name.find('/') != std::string::npos) return name;
  if (name.starts_with("eval_") || name.starts_with("test_")) {
    name[name.find('_')] = '/';
    return name;
  }
  return "train/" + name;
}

void append_metrics(std::string& json, const Event& event, bool with_histograms, const char* skip) {
  for (const trainhost_metric* metric : event.metrics()) {
    if (skip != nullptr && std::string_view(skip) == metric->name) continue;
    if (metric->kind < TRAINHOST_METRIC_HISTOGRAM) {
      append_key(json, metric->name);
      append_number(json, metric->value, metric->kind == TRAINHOST_METRIC_INT);
    } else if (metric->kind == TRAINHOST_METRIC_HISTOGRAM && with_histograms) {
      append_key(json, metric->name);
      append_histogram(json, *metric->histogram);
    }
  }
}

}  // namespace trainhost
