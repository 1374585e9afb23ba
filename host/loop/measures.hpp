// What a model measures beside the loss. As in TRL, a log has the mean of each batch's value.
#pragma once

#include <span>

#include "host/plugins/record.hpp"

namespace trainhost {

/// `batch` is as MeasuringModel::measure_sums. `window` has each value's sum, and then the batches.
inline void add_batch_measures(std::span<double> window, std::span<const double> batch) {
  if (batch.back() == 0) return;
  for (size_t i = 0; i < batch.size(); ++i) window[i] += batch[i] / batch.back();
}

inline void log_measures(Record& record, const std::string& prefix,
                         const std::vector<std::string>& names, std::span<const double> window) {
  for (size_t i = 0; i < names.size() && !window.empty() && window.back() > 0; ++i)
    record.add(prefix + names[i], window[i] / window.back());
}

}  // namespace trainhost
