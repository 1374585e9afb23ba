// A safetensors file as a table: each tensor is a column.
#pragma once

#include "lib/tables/model_limits.hpp"
#include "lib/tables/table.hpp"

namespace trainhost::safetensors {

/// `owner` keeps `file` alive, and the table points into it.
std::unique_ptr<tables::Table> read_table(std::string_view file, const tables::Request& request,
                                          const ModelLimits& limits,
                                          const std::shared_ptr<const void>& owner = nullptr);

}  // namespace trainhost::safetensors
