#pragma once

#include "lib/rows/row_source.hpp"

namespace trainhost::rows {

/// A Parquet file's rows. A value that JSON could not hold, such as a date, becomes a description
/// of its type, so that it matters only in a column that is used.
std::unique_ptr<RowSource> open_parquet_rows(const fs::path& path);

}  // namespace trainhost::rows
