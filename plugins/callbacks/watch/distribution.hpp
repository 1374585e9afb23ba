#pragma once

#include <trainhost/plugin.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

namespace trainhost {

/// The L2 norm of some numbers, and a histogram of the finite ones.
class Distribution {
 public:
  /// With no buckets only the norm is computed.
  Distribution(std::span<const float> values, uint32_t buckets) {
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

    totals_ = {.min = low, .max = high, .sum = sum, .sum_of_squares = squares};
    std::vector<int64_t> counts(low == high ? 1 : buckets);
    const double buckets_per_unit = low == high ? 0 : buckets / (high - low);
    const int64_t last = std::ssize(counts) - 1;
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      ++counts[std::min(static_cast<int64_t>((value - low) * buckets_per_unit), last)];
    }
    counts_.assign(counts.begin(), counts.end());
  }

  /// NaN or infinite if any value is.
  [[nodiscard]] double norm() const { return norm_; }
  [[nodiscard]] bool has_histogram() const { return !counts_.empty(); }

  /// Points into this object.
  [[nodiscard]] trainhost_histogram histogram() const {
    trainhost_histogram whole = totals_;
    whole.struct_size = TRAINHOST_HISTOGRAM_STRUCT_SIZE;
    whole.bucket_count = static_cast<uint32_t>(counts_.size());
    whole.counts = counts_.data();
    return whole;
  }

 private:
  double norm_ = 0;
  trainhost_histogram totals_{};
  std::vector<double> counts_;
};

}  // namespace trainhost
