// What the user said about the files.
#pragma once

#include <optional>

#include "lib/tables/columns.hpp"
#include "plugins/data/csv/numbers.hpp"

namespace trainhost::csv {

/// Whatever is unset is worked out from each file.
struct Options {
  char delimiter = 0;
  std::optional<bool> header;
  size_t skip_rows = 0;
  NumberStyle numbers;
  tables::ColumnOptions columns;
};

}  // namespace trainhost::csv
