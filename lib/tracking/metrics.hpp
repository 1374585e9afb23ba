// Metrics as the loggers name and write them.
#pragma once

#include <string>
#include <string_view>
#include <trainhost/plugin.hpp>

#include "base/json.hpp"

namespace trainhost {

/// As Trainer's integrations name it: eval_loss is eval/loss, test_loss is test/loss and loss is
/// train/loss. A name with a slash already has a group and stays as it is.
std::string grouped_name(std::string_view metric);

inline constexpr double largest_exact_integer = 0x1p53;

using OrderedJson = nlohmann::ordered_json;

/// As json_number, but a whole number has no fraction.
OrderedJson plain_number(double value);
/// It has counts, min, max, sum and sum_of_squares.
OrderedJson histogram_json(const trainhost_histogram& histogram);

/// `object` and then the event's metrics, but for those that it has already. A number is as
/// json_number gives it.
OrderedJson metrics_of(const Event& event, bool with_histograms,
                       OrderedJson object = OrderedJson::object());

/// As dump_json, in the order of the members.
inline std::string dump_ordered(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace trainhost
