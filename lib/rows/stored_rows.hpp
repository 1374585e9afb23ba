// Stored rows as a data set: each batch is padded on the right to its longest row.
#pragma once

#include <memory>
#include <trainhost/data.hpp>

#include "lib/rows/layout.hpp"
#include "lib/rows/store.hpp"

namespace trainhost::rows {

/// Refuses rows that do not fit the training data's columns. `place` is "train.jsonl, line".
std::unique_ptr<Dataset> serve_rows(const Host& host, const trainhost_data_request& request,
                                    Layout layout, std::shared_ptr<Store> store,
                                    const std::string& place);

}  // namespace trainhost::rows
