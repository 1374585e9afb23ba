// Formats that keep the inputs in one file and the labels in another.
#pragma once

#include <filesystem>

#include "lib/tables/table.hpp"

namespace trainhost::tables {

/// classes, and an option for each split that names its label file.
std::vector<trainhost_option> label_file_options();

/// The names that the label file of `name` may have, likeliest first.
std::vector<std::string> label_file_names(const std::string& name);

/// The file that the split's option names, or else the one that lies beside the inputs. For a test
/// split there may be none. `other_advice` is added to the refusal.
std::optional<std::filesystem::path> find_label_file(Host host, const Request& request,
                                                     std::string_view other_advice = "");

/// The columns "inputs" and "labels". Floats, bytes and flags become float32 inputs; wider integers
/// may be ids, and keep their type.
std::unique_ptr<Table> pair_with_labels(Array inputs, const std::optional<Array>& labels,
                                        const Request& request);

}  // namespace trainhost::tables
