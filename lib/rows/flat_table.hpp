// Rows of single numbers, read as the same table in CSV would be.
#pragma once

#include <trainhost/data.hpp>

#include "lib/rows/row_source.hpp"

namespace trainhost::rows {

/// The columns "inputs" and "labels", in memory. `place` is "train.jsonl, line". With
/// `adds_lines`, each row's place is a column too.
std::unique_ptr<Dataset> read_flat_table(const Host& host, const trainhost_data_request& request,
                                         const std::vector<std::string>& keys,
                                         const std::function<Chunk()>& next,
                                         const std::string& place, bool adds_lines);

}  // namespace trainhost::rows
