#include "plugins/callbacks/watch/distribution.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace trainhost {

Distribution::Distribution(std::span<const float> values, uint32_t buckets) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  double sum = 0;
  double squares = 0;
  double non_finite = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      non_finite += std::abs(value);
      continue;
    }
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
    squares += value * value;
  }
  norm_ = std::sqrt(squares + non_finite);
  if (buckets == 0 || low > high) return;

  min_ = low;
  max_ = high;
  sum_ = sum;
  sum_of_squares_ = squares;
  std::vector<int64_t> counts(low == high ? 1 : buckets);
  const double buckets_per_unit = low == high ? 0 : buckets / (high - low);
  const int64_t last = std::ssize(counts) - 1;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    ++counts[std::min(static_cast<int64_t>((value - low) * buckets_per_unit), last)];
  }
  counts_.assign(counts.begin(), counts.end());
}

trainhost_histogram Distribution::histogram() const {
  return {.struct_size = TRAINHOST_HISTOGRAM_STRUCT_SIZE,
          .bucket_count = static_cast<uint32_t>(counts_.size()),
          .counts = counts_.data(),
          .min = min_,
          .max = max_,
          .sum = sum_,
          .sum_of_squares = sum_of_squares_};
}

}  // namespace trainhost
