// Classes that are written as words.
#pragma once

#include "lib/tasks/common/labels.hpp"

namespace trainhost::tasks {

/// Numbers the classes in alphabetical order, unless the request fixes them, and records them in
/// `schema`.
std::vector<int64_t> number_words(const std::vector<std::string>& labels, const Request& request,
                                  const Place& place, Schema& schema);

}  // namespace trainhost::tasks
