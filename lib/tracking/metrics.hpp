// Metrics as the loggers name and write them.
#pragma once

#include <string>
#include <string_view>
#include <trainhost/plugin.hpp>

namespace trainhost {

/// As Trainer's integrations name it: eval_loss is eval/loss, test_loss is test/loss and loss is
/// train/loss. A name with a slash already has a group and stays as it is.
std::string grouped_name(std::string_view metric);

/// Appends the event's metrics, but for one named `skip`, to a JSON object that is still open. A
/// number is as json_number gives it; a histogram has counts, min, max, sum and sum_of_squares.
/// This can run at each step, and going through a Json value takes three times as long.
void append_metrics(std::string& json, const Event& event, bool with_histograms,
                    const char* skip = nullptr);

}  // namespace trainhost
