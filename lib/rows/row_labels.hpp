// One label for each row, as a class's name or a number.
#pragma once

#include <string>
#include <vector>

#include "lib/tables/labels.hpp"

namespace trainhost::rows {

class RowLabels {
 public:
  /// `place` is "train.jsonl, line"; each row has `width` labels.
  explicit RowLabels(std::string place, size_t width = 1)
      : place_(std::move(place)), width_(width) {}

  void add(const Json& label, int64_t place);

  /// The "labels" column. Records the task and the classes in `schema`.
  tables::Array encode(const tables::Request& request, tables::Schema& schema);

 private:
  std::string place_;
  size_t width_;
  std::vector<int64_t> places_;
  std::vector<double> numbers_;
  std::vector<std::string> words_;
};

}  // namespace trainhost::rows
