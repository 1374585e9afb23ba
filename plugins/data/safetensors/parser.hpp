// A safetensors file as a table: each tensor is a column.
#pragma once

#include "lib/rows/table.hpp"

namespace trainhost::safetensors {

/// `owner` keeps `file` alive, and the columns point into it.
std::vector<rows::Column> parse(std::string_view file, const std::string& path,
                                const std::shared_ptr<const void>& owner = nullptr);

}  // namespace trainhost::safetensors
