// Finds the table in a file: its delimiter, where it starts, and its header.
#pragma once

#include "lib/tables/request.hpp"
#include "plugins/data/csv/options.hpp"
#include "plugins/data/csv/rows.hpp"

namespace trainhost::csv {

struct Layout {
  RowReader rows;  ///< at the first row of data
  tables::Header header;
};

Layout find_layout(std::string_view text, const Options& options, const tables::Request& request);

}  // namespace trainhost::csv
