// Decides from the training rows what a column of a table is.
#pragma once

#include <variant>

#include "lib/tasks/table/feature.hpp"

namespace trainhost::tasks {

/// The feature, or why the column is left out.
std::variant<Feature, std::string> learn_feature(const Request& request, const CellColumn& column,
                                                 const std::vector<bool>& is_trained,
                                                 bool is_categorical);

}  // namespace trainhost::tasks
