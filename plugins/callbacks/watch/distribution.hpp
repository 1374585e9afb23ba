#pragma once

#include <trainhost/plugin.h>

#include <span>
#include <vector>

namespace trainhost {

/// The L2 norm of some numbers, and a histogram of the finite ones.
class Distribution {
 public:
  /// With no buckets only the norm is computed.
  Distribution(std::span<const float> values, uint32_t buckets);

  /// NaN or infinite if any value is.
  [[nodiscard]] double norm() const { return norm_; }
  [[nodiscard]] bool has_histogram() const { return !counts_.empty(); }
  /// Points into this object.
  [[nodiscard]] trainhost_histogram histogram() const;

 private:
  double norm_ = 0;
  double min_ = 0;
  double max_ = 0;
  double sum_ = 0;
  double sum_of_squares_ = 0;
  std::vector<double> counts_;
};

}  // namespace trainhost
