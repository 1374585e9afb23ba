// Encoders for formats that hold whole arrays. The arrays are checked, and served where they lie.
#pragma once

#include "lib/rows/table.hpp"
#include "lib/tasks/common/request.hpp"

namespace trainhost::tasks {

/// The columns "inputs" and "labels". Floats, bytes and flags become float32 inputs; wider integers
/// may be ids, and keep their type.
std::unique_ptr<rows::Table> pair_with_labels(Array inputs, const std::optional<Array>& labels,
                                              const Request& request);

/// Each array is a column under its own name and type, and "labels" is the target.
std::unique_ptr<rows::Table> encode_named_arrays(std::vector<rows::Column> columns,
                                                 const Request& request);

}  // namespace trainhost::tasks
