// What an MLflow server accepts. One entry that breaks a rule costs its whole batch.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace trainhost::mlflow {

inline constexpr size_t max_metrics_per_request = 1000;
inline constexpr size_t max_params_per_request = 100;  // and tags
inline constexpr size_t max_param_bytes = 6000;
inline constexpr size_t max_tag_bytes = 5000;

/// With "_" for whatever the server would refuse.
std::string valid_key(std::string_view name);

/// No longer than `bytes`, and cut between characters.
std::string shortened(std::string text, size_t bytes);

/// JSON arrays of at most `count` entries, each within the size of a request.
std::vector<Json> in_batches(const Json& entries, size_t count);

}  // namespace trainhost::mlflow
