// Plain text and JSON as sources of rows.
#pragma once

#include <memory>

#include "lib/rows/row_source.hpp"

namespace trainhost::rows {

/// Each line is a row {"text": line}, blank ones too.
std::unique_ptr<RowSource> open_text_lines(const std::string& path, bool keep_linebreaks);

/// JSON Lines, or one JSON list of objects.
std::unique_ptr<RowSource> open_json_rows(const std::string& path);

}  // namespace trainhost::rows
