// Decides whether labels are classes or quantities, and numbers the classes.
#pragma once

#include "lib/rows/array.hpp"
#include "lib/tasks/common/request.hpp"

namespace trainhost::tasks {

inline constexpr int64_t max_classes = 1'000'000;

/// Names the file, row and column of a label.
using Place = std::function<std::string(size_t element)>;

/// The class names that the option or the training data fixed; none if classes are plain numbers.
const std::vector<std::string>& known_classes(const Request& request);

/// Makes the "labels" column, and records the task and the classes in `schema`. It is int64 or
/// float32, or float64 for large targets.
Array encode_labels(const Array& stored, const Request& request, const Place& place,
                    Schema& schema);

/// The same for an array that is a file's own.
Array encode_labels(const Array& stored, const Request& request, Schema& schema);

/// Numbers classes that are written as words, in alphabetical order unless the request fixes them,
/// and records them in `schema`.
std::vector<int64_t> number_words(const std::vector<std::string>& labels, const Request& request,
                                  const Place& place, Schema& schema);

/// `10 classes` or `numeric targets`, for the line that says how a file was read.
std::string describe_labels(const Schema& schema);

}  // namespace trainhost::tasks
