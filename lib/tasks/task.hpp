// The tasks, and the choice between them.
#pragma once

#include "lib/tasks/encoders/encoders.hpp"

namespace trainhost::tasks {

struct Task {
  std::string_view name;
  std::unique_ptr<Dataset> (*encode)(const Input& input);
};

/// Decides from the model's config, the training data's schema and the file's first row.
const Task& choose_task(const Request& request, const rows::PeekedSource& source);

/// The column names that the tasks look for.
rows::HeaderHints header_hints(const Request& request);

}  // namespace trainhost::tasks
