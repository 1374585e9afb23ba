#include "lib/tasks/common/row_labels.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace trainhost::tasks {
namespace {

bool is_word(const std::string& text) { return !rows::looks_like_number(text); }

}  // namespace

void require_clear_decimal_mark(const rows::NumberReader& numbers, const rows::FileInfo& file) {
  if (const auto doubt = numbers.doubt()) file.refuse(doubt->spot, "{}", doubt->cause);
}

void RowLabels::add_cell(std::string_view text, int64_t row) {
  rows_.push_back(row);
  texts_.emplace_back(file_.has_types ? trim(text) : rows::without_padding(text));
}

void RowLabels::add_value(const Json& label, int64_t row) {
  const auto refuse_label = [&](std::string_view cause) {
    throw input_error("{}: the label {:.60} {}", file_.place(row), dump_json(label), cause);
  };
  if (label.is_string()) {
    add_cell(label.get_ref<const std::string&>(), row);
  } else if (label.is_boolean() || (label.is_number() && std::isfinite(label.get<float>()))) {
    rows_.push_back(row);
    values_.push_back(label.is_boolean() ? label.get<bool>() : label.get<double>());
  } else {
    refuse_label("is no class and no finite number. Correct it, or remove the row");
  }
  if (texts_.empty() || values_.empty()) return;
  refuse_label(label.is_string()
                   ? "is text, and those above it are numbers. Write them all alike"
                   : "is a number, and those above it are text. Write them all alike");
}

bool RowLabels::are_present() const {
  return request_.needs_labels() || !values_.empty() ||
         !std::ranges::all_of(texts_, &std::string::empty);
}

Array RowLabels::encode(rows::NumberReader& numbers, Schema& schema) const {
  const Place place = [this](size_t index) { return file_.place(spot(index)); };
  Array labels{request_.path, float64, {std::ssize(rows_) / std::ssize(columns_)}};
  if (!texts_.empty() && are_words()) {
    refuse_hidden_header();
    labels.type = rows::int64;
    labels.own(number_words(texts_, request_, place, schema));
    return labels;
  }
  if (columns_.size() > 1) labels.shape.push_back(std::ssize(columns_));
  labels.own(texts_.empty() ? values_ : parse_numbers(numbers));
  return encode_labels(labels, request_, place, schema);
}

bool RowLabels::are_words() const {
  if (columns_.size() > 1 || request_.loss == "mse") return false;
  if (const std::vector<std::string>& known = known_classes(request_); !known.empty()) {
    if (file_.has_types) return true;
    if (std::ranges::none_of(known, is_word)) return false;
    return !std::ranges::all_of(known, is_word) || std::ranges::any_of(texts_, is_word);
  }
  if (!request_.trained.task.empty()) return false;
  if (file_.has_types) {
    // Strings were written as strings on purpose, so any that is no plain number makes them names.
    return !std::ranges::all_of(texts_, rows::is_plain_number);
  }
  // Cells have no type, so a mix of numbers and words is refused at the rarer kind.
  const auto number = std::ranges::find_if_not(texts_, is_word);
  if (number == texts_.end()) return true;
  if (2 * std::ranges::count_if(texts_, is_word) <= std::ssize(texts_)) return false;
  file_.refuse(spot(number - texts_.begin()),
               "the label {} is a number, and most others are not. Correct it, or list every class "
               "in data.classes",
               quote(*number));
}

std::vector<double> RowLabels::parse_numbers(rows::NumberReader& numbers) const {
  std::vector<double> values;
  values.reserve(texts_.size());
  for (const std::string& text : texts_) {
    if (const std::optional<double> value = numbers.read(text, spot(values.size()))) {
      values.push_back(*value);
      continue;
    }
    if (const std::string cause = rows::explain_bad_number(text); !cause.empty())
      file_.refuse(spot(values.size()), "{}", cause);
    const bool is_regression =
        request_.loss == "mse" || request_.trained.task == "regression" || columns_.size() > 1;
    file_.refuse(spot(values.size()), "the label {} is not a number, {}", quote(text),
                 is_regression ? "which regression needs. Correct it"
                               : "as the training labels are. Correct it, or train with every "
                                 "class listed in data.classes");
  }
  // Whether 1,000 is a whole number is not known until the decimal mark is.
  require_clear_decimal_mark(numbers, file_);
  return values;
}

/// A header of numbers, such as wavelengths, passes for data but for its one word.
void RowLabels::refuse_hidden_header() const {
  constexpr size_t enough_rows = 20;
  if (file_.has_header || !file_.is_header_guessed || texts_.size() < enough_rows) return;
  if (!known_classes(request_).empty() || std::ranges::count(texts_, texts_[0]) > 1) return;
  file_.refuse(spot(0),
               "no other row has the label {}, so this one could be a header. Set data.header to "
               "true or false",
               quote(texts_[0]));
}

rows::Spot RowLabels::spot(size_t index) const {
  return {rows_[index], columns_[index % columns_.size()]};
}

}  // namespace trainhost::tasks
