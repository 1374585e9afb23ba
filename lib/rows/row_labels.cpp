#include "lib/rows/row_labels.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "lib/tables/words.hpp"

namespace trainhost::rows {
namespace {

/// Quoted numbers are numbers, as in a CSV file. Empty unless all of them are.
std::vector<double> as_numbers(const std::vector<std::string>& words) {
  std::vector<double> numbers;
  for (const std::string& word : words) {
    double number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc{} || end != word.data() + word.size() ||
        !(std::abs(number) <= std::numeric_limits<float>::max()))
      return {};
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

void RowLabels::add(const Json& label, int64_t place) {
  const auto refuse = [&](std::string_view cause) {
    throw InputError(
        fmt::format("{} {}: the label {:.60} {}", place_, place, dump_json(label), cause));
  };
  if (label.is_string() && width_ == 1) {
    words_.emplace_back(trim(label.get_ref<const std::string&>()));
  } else if (label.is_boolean()) {
    numbers_.push_back(label.get<bool>() ? 1 : 0);
  } else if (label.is_number() && std::isfinite(label.get<float>())) {
    numbers_.push_back(label.get<double>());
  } else {
    refuse("is no class and no finite number. Correct it, or remove the row");
  }
  if (!words_.empty() && !numbers_.empty()) {
    refuse(label.is_string() ? "is text, and those above it are numbers. Write them all alike"
                             : "is a number, and those above it are text. Write them all alike");
  }
  places_.push_back(place);
}

tables::Array RowLabels::encode(const tables::Request& request, tables::Schema& schema) {
  const tables::Place place = [&](size_t at) { return fmt::format("{} {}", place_, places_[at]); };
  tables::Array labels{
      request.path, tables::float64, {static_cast<int64_t>(places_.size() / width_)}};
  if (!words_.empty() && tables::known_classes(request).empty()) {
    numbers_ = as_numbers(words_);
    if (!numbers_.empty()) words_.clear();
  }
  if (words_.empty()) {
    if (width_ > 1) labels.shape.push_back(static_cast<int64_t>(width_));
    labels.own(std::move(numbers_));
    return tables::encode_labels(labels, request, place, schema);
  }
  const bool had_numbers = !request.trained.task.empty() && tables::known_classes(request).empty();
  if (had_numbers || request.loss == "mse") {
    throw InputError(
        fmt::format("{}: the label {} is text, and {}. Write it as a number", place(0),
                    tables::quote(words_[0]),
                    had_numbers ? "the training labels are numbers" : "the loss is mse"));
  }
  labels.type = tables::int64;
  labels.own(tables::number_words(words_, request, place, schema));
  return labels;
}

}  // namespace trainhost::rows
