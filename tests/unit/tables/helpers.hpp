#pragma once

#include <gmock/gmock.h>

#include "lib/tables/table.hpp"

namespace trainhost::tables {

inline std::vector<double> values_of(const Array& array) {
  std::vector<double> values(array.count());
  array.copy_to(0, values);
  return values;
}

/// The values of a column; none if the table lacks it.
inline std::vector<double> column(const std::unique_ptr<Table>& table, std::string_view name) {
  for (const Column& each : table->columns()) {
    if (each.name == name) return values_of(each.array);
  }
  return {};
}

inline auto is_refused_with(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

}  // namespace trainhost::tables
