#include "lib/tasks/table/learn.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "lib/tasks/common/row_ids.hpp"
#include "lib/tasks/table/dates.hpp"

namespace trainhost::tasks {
namespace {

constexpr size_t few_values = 20;
constexpr size_t most_categories = 100, most_named_categories = 10'000;

/// One column of the training rows.
struct Survey {
  std::vector<double> numbers;
  std::vector<size_t> text_counts;
  size_t gaps = 0, words = 0, distinct_words = 0;
  size_t bad_numbers = 0;  ///< the words that are meant as numbers, such as "inf"

  Survey(const CellColumn& column, const std::vector<bool>& is_trained)
      : text_counts(column.texts.size()) {
    for (size_t row = 0; row < column.cells.size(); ++row) {
      if (!is_trained[row]) continue;
      const Cell cell = column.cells[row];
      cell.is_number() ? numbers.push_back(cell.value)
                       : static_cast<void>(++text_counts[cell.text_index()]);
    }
    for (size_t i = 0; const CellText& text : column.texts) {
      const size_t count = text_counts[i++];
      (is_no_value(text) ? gaps : words) += count;
      if (is_no_value(text) || count == 0) continue;
      ++distinct_words;
      if (!rows::explain_bad_number(text.text).empty()) bad_numbers += count;
    }
  }

  /// A few words among many numbers are slips, which are then refused at their place.
  [[nodiscard]] bool is_numeric() const {
    if (words == bad_numbers) return true;
    if (words - bad_numbers > numbers.size() + bad_numbers) return false;
    const bool has_few_values = std::set(numbers.begin(), numbers.end()).size() <= few_values;
    if (has_few_values && words >= 3 * distinct_words && 50 * words >= numbers.size()) return false;
    return distinct_words <= few_values || 10 * words < numbers.size();  // or they are codes
  }
};

/// PASSENGERID could be a word like HUMID, so its values decide: they must count the rows.
bool is_numbered_id(const std::string& name, const std::vector<double>& numbers) {
  if (!to_lower(trim(name)).ends_with("id") || numbers.size() <= few_values) return false;
  const std::set distinct(numbers.begin(), numbers.end());
  return distinct.size() == numbers.size() &&
         *distinct.rbegin() - *distinct.begin() < 3 * static_cast<double>(numbers.size()) &&
         std::ranges::all_of(numbers, [](double each) { return each == std::floor(each); });
}

double quantile(std::vector<double>& values, double share) {
  const auto place =
      values.begin() + static_cast<int64_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

Feature learn_numbers(const Request& request, Survey& survey) {
  Feature feature{.median = 0, .marks_gaps = survey.gaps > 0};
  if (survey.numbers.empty()) return feature;
  const double median = feature.median.emplace(quantile(survey.numbers, 0.5));
  if (!request.model_scales) return feature;
  // After scaling, a few values this far out would leave the rest no room.
  constexpr double far = 1000;
  const double spread = quantile(survey.numbers, 0.75) - quantile(survey.numbers, 0.25);
  const auto [least, most] = std::ranges::minmax(survey.numbers);
  if (spread > 0 && std::max(most - median, median - least) > far * spread) feature.spread = spread;
  return feature;
}

bool has_dates(const CellColumn& column, const Survey& survey) {
  size_t dates = 0, others = survey.numbers.size();
  for (size_t i = 0; const CellText& text : column.texts) {
    const size_t count = survey.text_counts[i++];
    if (!is_no_value(text)) (parse_date(text.text) ? dates : others) += count;
    if (5 * others > survey.words) return false;
  }
  return dates > 0;
}

Feature learn_dates(const Request& request, const CellColumn& column, const Survey& survey) {
  Feature feature{.kind = Feature::Kind::date, .marks_gaps = survey.gaps > 0};
  std::vector<double> days;
  for (size_t i = 0; const double day : read_days(request, column, feature))
    days.insert(days.end(), survey.text_counts[i++] * (std::isnan(day) ? 0 : 1), day);
  feature.median = quantile(days, 0.5);
  feature.has_times = std::ranges::any_of(days, [](double day) { return day != std::floor(day); });
  return feature;
}

std::variant<Feature, std::string> learn_categories(const CellColumn& column, const Survey& survey,
                                                    bool is_named) {
  std::map<std::string, size_t> counts;
  for (const double number : survey.numbers) ++counts[category_of(number)];
  for (size_t i = 0; const CellText& text : column.texts) {
    if (const size_t count = survey.text_counts[i++]; count > 0) counts[category_of(text)] += count;
  }
  const size_t filled = survey.numbers.size() + survey.words,
               distinct = counts.size() - counts.count("");
  if (!is_named && filled > 4 &&
      (distinct >= filled || (distinct > few_values && 2 * distinct > filled)))
    return fmt::format("left out as an id, a name or free text, with {} different values",
                       distinct);
  Feature feature{.kind = Feature::Kind::category};
  for (const auto& [name, count] : counts) feature.categories.push_back(name);
  std::ranges::stable_sort(feature.categories, std::greater(),
                           [&](const std::string& name) { return counts[name]; });
  feature.categories.resize(
      std::min(counts.size(), is_named ? most_named_categories : most_categories));
  std::ranges::sort(feature.categories);
  return feature;
}

}  // namespace

std::variant<Feature, std::string> learn_feature(const Request& request, const CellColumn& column,
                                                 const std::vector<bool>& is_trained,
                                                 bool is_categorical) {
  Survey survey(column, is_trained);
  if (survey.numbers.empty() && survey.words == 0) return "left out, as it is empty";
  // A model of the user's own may look a numeric id up in a table.
  const bool is_id = is_id_name(column.name()) || is_numbered_id(column.name(), survey.numbers);
  if (is_categorical || (request.model_scales && is_id))
    return learn_categories(column, survey, is_categorical);
  if (survey.words > 0 && has_dates(column, survey)) return learn_dates(request, column, survey);
  if (survey.is_numeric()) return learn_numbers(request, survey);
  return learn_categories(column, survey, false);
}

}  // namespace trainhost::tasks
