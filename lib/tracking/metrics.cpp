#include "lib/tracking/metrics.hpp"

#include <cmath>

namespace trainhost {
namespace {

OrderedJson number(double value, bool is_count = false) {
  if (is_count && std::abs(value) <= largest_exact_integer) return static_cast<int64_t>(value);
  return json_number(value);
}

}  // namespace

OrderedJson plain_number(double value) { return number(value, value == std::floor(value)); }

OrderedJson histogram_json(const trainhost_histogram& histogram) {
  OrderedJson counts = OrderedJson::array();
  for (const double count : std::span(histogram.counts, histogram.bucket_count))
    counts.push_back(plain_number(count));
  return {{"counts", counts},
          {"min", number(histogram.min)},
          {"max", number(histogram.max)},
          {"sum", number(histogram.sum)},
          {"sum_of_squares", number(histogram.sum_of_squares)}};
}

std::string grouped_name(std::string_view metric) {
  std::string name(metric);
  if (name.find('/') != std::string::npos) return name;
  if (name.starts_with("eval_") || name.starts_with("test_")) {
    name[name.find('_')] = '/';
    return name;
  }
  return "train/" + name;
}

OrderedJson metrics_of(const Event& event, bool with_histograms, OrderedJson object) {
  for (const trainhost_metric* metric : event.metrics()) {
    if (metric->kind < TRAINHOST_METRIC_HISTOGRAM)
      object.emplace(metric->name, number(metric->value, metric->kind == TRAINHOST_METRIC_INT));
    if (metric->kind == TRAINHOST_METRIC_HISTOGRAM && with_histograms)
      object.emplace(metric->name, histogram_json(*metric->histogram));
  }
  return object;
}

}  // namespace trainhost
