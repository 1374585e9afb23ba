// Reads a whole CSV or TSV file.
#pragma once

#include "lib/tables/table.hpp"
#include "plugins/data/csv/options.hpp"

namespace trainhost::csv {

/// The columns "inputs" and, unless a test file lacks them, "labels". `text` is UTF-8.
std::unique_ptr<tables::Table> read_table(std::string_view text, const Options& options,
                                          const tables::Request& request);

}  // namespace trainhost::csv
