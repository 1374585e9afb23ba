// What must hold of any table that a reader accepts.
#pragma once

#include <cmath>
#include <vector>

#include "lib/rows/table.hpp"
#include "tests/fuzz/fuzz.hpp"

inline void check_table(const trainhost::rows::Table& table) {
  using namespace trainhost;
  require(table.size() > 0, "a table has rows");
  for (const auto& [name, array, converted_to] : table.columns()) {
    require(size_in_bytes(array.type, array.shape) == array.bytes.size(), "bytes fit their shape");
    std::vector<double> values(array.count());
    array.copy_to(0, values);
    const int64_t classes = name == "labels" ? table.schema().num_labels : 0;
    for (const double value : values) {
      require(!std::isnan(value), "no value is NaN");
      require(classes == 0 || value == -100 || (value >= 0 && value < static_cast<double>(classes)),
              "labels are in range");
    }
  }
  require(Schema::from_json(Json::parse(table.describe())).num_labels == table.schema().num_labels,
          "the schema reads back");
}
