#pragma once

#include <cstdint>
#include <string>
#include <trainhost/plugin.hpp>
#include <vector>

#include "plugins/callbacks/progress/format.hpp"

namespace trainhost::progress {

/// The numbers of a log record, copied so that another thread can lay them out.
struct Record {
  struct Metric {
    std::string name;
    double value;
    bool is_count;
  };

  explicit Record(const Event& event);

  /// One line, and one more for each group such as train_info/; wrapped on a terminal. "" if the
  /// record has nothing to show.
  [[nodiscard]] std::string text(const Style& style) const;

  int64_t step;
  int64_t max_steps;
  int64_t max_epochs;
  std::vector<Metric> metrics;
  bool is_final = false;  ///< of the finished model, whose weights may be an earlier step's
  std::string new_best;   ///< the metric that has just reached its best value, if any
};

}  // namespace trainhost::progress
