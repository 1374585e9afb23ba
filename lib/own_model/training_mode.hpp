// How model.train() shows in a recorded graph of ATen operators.
#pragma once

#include <string_view>

namespace trainhost {

/// Whether model.eval() would have made this argument false, or zero.
inline bool is_training_switch(std::string_view operator_name, std::string_view argument,
                               bool has_running_statistics) {
  // A norm layer that tracks no statistics uses those of the batch in both modes.
  if (operator_name.find("_norm") != std::string_view::npos && !has_running_statistics)
    return false;
  return argument == "train" || argument == "training" || argument == "use_input_stats" ||
         argument == "dropout_p";
}

inline constexpr const char* recorded_in_evaluation_mode =
    " was recorded in evaluation mode, so it will train without dropout and with batch norm's "
    "statistics frozen. Unless you mean that, call model.train() and save it again";

}  // namespace trainhost
