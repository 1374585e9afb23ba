// Formats that keep the inputs in one file and the labels in another.
#pragma once

#include <filesystem>
#include <optional>
#include <trainhost/data.hpp>
#include <vector>

namespace trainhost::rows {

/// `other`, after an option for each split that names its label file.
std::vector<trainhost_option> label_file_options(const trainhost_option& other);

/// The names that the label file of `name` may have, likeliest first.
std::vector<std::string> label_file_names(const std::string& name);

/// The file that the split's option names, or else the one that lies beside the inputs. For a test
/// split there may be none. `other_advice` is added to the refusal.
std::optional<std::filesystem::path> find_label_file(Host host,
                                                     const trainhost_data_request& request,
                                                     std::string_view other_advice = "");

}  // namespace trainhost::rows
