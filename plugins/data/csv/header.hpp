// Finds the table in a file: its delimiter, where it starts, and its header.
#pragma once

#include <optional>

#include "lib/rows/row_source.hpp"
#include "plugins/data/csv/records.hpp"

namespace trainhost::csv {

/// How many records are compared to find the table's shape.
inline constexpr size_t sampled_rows = 100;

/// Enough lines for `sampled_rows` records, unless their cells are long texts.
std::string_view first_lines(std::string_view text);

char detect_delimiter(std::string_view text, const rows::HeaderHints& hints);
/// Whether runs of spaces and tabs fit the rows better than the delimiter that was detected.
bool is_divided_by_blanks(std::string_view text, char detected);

struct Header {
  std::vector<std::string> names;  ///< "0", "1", ... if it is not in the file
  bool is_in_file = true;
  size_t first_data = 0;  ///< the index of the first record of data
  std::string note;       ///< for the user, if a title was skipped
};

/// `records` are the file's first, and not none. `has_header` is what the user said.
Header find_header(std::span<const Record> records, std::optional<bool> has_header,
                   const rows::HeaderHints& hints, const std::string& path);

}  // namespace trainhost::csv
