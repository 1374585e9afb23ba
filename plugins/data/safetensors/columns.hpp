// A safetensors file as a table: each tensor is a column.
#pragma once

#include "plugins/common/tables/table.hpp"

namespace trainhost::safetensors {

/// What the model's config allows; 0 where it says nothing.
struct TokenLimits {
  int64_t vocab_size = 0;
  int64_t type_vocab_size = 0;
  int64_t positions = 0;
};

/// `owner` keeps `file` alive, and the table points into it.
std::unique_ptr<tables::Table> read_table(std::string_view file, const tables::Request& request,
                                          const TokenLimits& limits,
                                          const std::shared_ptr<const void>& owner = nullptr);

}  // namespace trainhost::safetensors
