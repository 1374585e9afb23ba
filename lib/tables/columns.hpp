// Which columns are features and which are labels.
#pragma once

#include "lib/tables/request.hpp"

namespace trainhost::tables {

struct Header {
  std::vector<std::string> names;
  bool is_in_file = true;  ///< if not, the names are the positions: "0", "1", ...
};

/// The columns that the user named.
struct ColumnOptions {
  std::vector<std::string> labels;   ///< label_column
  std::vector<std::string> ignored;  ///< data.ignore_columns
};

/// Positions in a row.
struct Columns {
  std::vector<size_t> features;  ///< in the order of the training file
  std::vector<size_t> labels;    ///< none in a test file that lacks them
};

/// What the label column is taken to be called when label_column is unset.
std::vector<std::string> usual_label_names();

Columns choose_columns(const Header& header, const ColumnOptions& options, const Request& request);

}  // namespace trainhost::tables
