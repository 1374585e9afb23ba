// Stored rows as a data set: each batch is padded on the right to its longest row.
#pragma once

#include <memory>
#include <trainhost/data.hpp>

#include "lib/rows/row_source.hpp"
#include "lib/rows/store.hpp"
#include "lib/tasks/fields/layout.hpp"

namespace trainhost::tasks {

/// Refuses rows that do not fit the training data's columns.
std::unique_ptr<Dataset> serve_rows(const Request& request, const rows::FileInfo& file,
                                    Layout layout, std::shared_ptr<rows::Store> store);

}  // namespace trainhost::tasks
