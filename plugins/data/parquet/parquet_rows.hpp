#pragma once

#include <memory>

#include "lib/rows/row_source.hpp"

namespace trainhost::rows {

/// A Parquet file's rows. A value that JSON could not hold, such as a date, becomes a description
/// of its type, so that it matters only in a column that is used.
std::unique_ptr<RowSource> open_parquet_rows(const std::string& path);

}  // namespace trainhost::rows
