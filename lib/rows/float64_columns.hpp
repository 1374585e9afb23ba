// Columns that the readers add for mlp and cnn alone, when the schema has "large_inputs" or
// "large_targets". They repeat the inputs and the labels in float64, to be scaled before rounding.
#pragma once

namespace trainhost::rows {

inline constexpr const char* float64_inputs = "trainhost.float64_inputs";
inline constexpr const char* float64_labels = "trainhost.float64_labels";

}  // namespace trainhost::rows
