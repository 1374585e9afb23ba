#include "lib/tasks/table/feature.hpp"

#include <algorithm>
#include <numbers>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "lib/tasks/table/dates.hpp"

namespace trainhost::tasks {
namespace {

using Set = std::function<void(size_t, size_t, double)>;

/// In days. Each gives a date a sine and a cosine; the last only if there are times.
constexpr double periods[] = {365.2425, 7, 1};

[[noreturn]] void refuse_number(const CellColumn& column, const CellText& text) {
  const std::string cause = rows::explain_bad_number(text.text);
  if (!cause.empty()) {
    column.file.refuse(column.spot(text), "{}{}",
                       column.file.has_types ? "in " + quote(column.name()) + ", " : "", cause);
  }
  column.file.refuse(
      column.spot(text),
      "{}{} is not a number such as -1234.5, as the column's others are. Correct it, or "
      "remove the row if it is a second header; or list it in data.missing_values, or "
      "the column in data.categorical_columns or data.ignore_columns",
      column.file.has_types ? "in " + quote(column.name()) + ", " : "", quote(text.text));
}

Misfits encode_categories(const CellColumn& column, const Feature& feature, const Set& set) {
  const auto find = [&](const std::string& name) {
    const auto found = std::ranges::lower_bound(feature.categories, name);
    return found != feature.categories.end() && *found == name ? found - feature.categories.begin()
                                                               : -1;
  };
  std::vector<int64_t> inputs;
  for (const CellText& text : column.texts) inputs.push_back(find(category_of(text)));
  Misfits misfits;
  for (size_t row = 0; row < column.cells.size(); ++row) {
    const Cell cell = column.cells[row];
    const int64_t input =
        cell.is_number() ? find(category_of(cell.value)) : inputs[cell.text_index()];
    if (input >= 0) set(row, input, 1);
    misfits.unseen += input < 0;
  }
  return misfits;
}

}  // namespace

Json Feature::to_json() const {
  if (kind == Kind::category) return {{"categories", categories}};
  if (kind == Kind::number && !marks_gaps && spread == 0) return median.value_or(0);
  Json json = {{"median", median.value_or(0)}, {"marks_gaps", marks_gaps}};
  if (spread != 0) json["spread"] = spread;
  if (kind == Kind::date) json["has_times"] = has_times;
  if (day_first) json["day_first"] = *day_first;
  return json;
}

Feature Feature::from_json(const Json& json) {
  if (json.is_number()) return {.median = json.get<double>()};
  if (json.contains("categories"))
    return {.kind = Kind::category, .categories = json["categories"]};
  Feature feature{json.contains("has_times") ? Kind::date : Kind::number,
                  json.at("median").get<double>(), json.at("marks_gaps"),
                  json.value("spread", 0.0)};
  feature.has_times = json.value("has_times", false);
  if (json.contains("day_first")) feature.day_first = json["day_first"].get<bool>();
  return feature;
}

size_t Feature::width() const {
  if (kind == Kind::category) return categories.size();
  return (kind == Kind::number ? 1 : has_times ? 7 : 5) + (marks_gaps ? 1 : 0);
}

std::string Feature::describe() const {
  if (kind == Kind::category) {
    std::vector<std::string> named = categories;
    const bool has_gaps = std::erase(named, "") > 0;
    return fmt::format("{} categor{}{}: {}", named.size(), named.size() == 1 ? "y" : "ies",
                       has_gaps ? " and gaps" : "", quote(named));
  }
  std::vector<std::string> notes;
  if (kind == Kind::date)
    notes.emplace_back(has_times ? "dates, as the day and the time of year, week and day"
                                 : "dates, as the day and the time of year and week");
  if (kind == Kind::number && (marks_gaps || spread != 0))
    notes.emplace_back(spread != 0 ? "numbers, with their far outliers drawn in" : "numbers");
  if (marks_gaps) {
    notes.push_back(kind == Kind::date ? "gaps are marked, and get the median"
                                       : fmt::format("gaps are marked, and get the median, {:g}",
                                                     median.value_or(0)));
  }
  return join(notes, "; ");
}

std::string category_of(const CellText& text) {
  // "a" and "A" may be two categories, where "Male" and "male" are one.
  return text.is_gap ? "" : text.text.size() == 1 ? text.text : rows::folded(text.text);
}

std::string category_of(double number) { return fmt::to_string(number + 0.0); }

bool is_no_value(const CellText& text) {
  static const std::set<std::string> words = {"-",   "--",  ".",       "none",
                                              "nat", "nil", "missing", "unknown"};
  return text.is_gap || (text.text.size() < 8 && words.contains(to_lower(text.text)));
}

std::vector<double> read_days(const Request& request, const CellColumn& column, Feature& feature) {
  const std::vector<CellText>& texts = column.texts;
  std::vector<Date> dates;
  std::optional<bool> shown;
  for (const CellText& text : texts) {
    const Date& date = dates.emplace_back(parse_date(text.text).value_or(Date()));
    if (!shown && date.day_first.has_value() != date.month_first.has_value())
      shown = date.day_first.has_value();
  }
  if (const Json given = request.setting("data.day_first"); !given.is_null()) shown = given == true;
  if (shown) feature.day_first = shown;
  std::vector<double> days;
  for (const auto& [day_first, month_first] : dates) {
    const CellText& text = texts[days.size()];
    if (day_first != month_first && !feature.day_first) {
      column.file.refuse(column.spot(text),
                         "the date {} could have its day or its month first. Set data.day_first",
                         quote(text.text));
    }
    const std::optional<double> day = feature.day_first == true ? day_first : month_first;
    if (!day && !is_no_value(text)) {
      column.file.refuse(column.spot(text),
                         "{} is no date like the others in {}. Correct it, or list the column in "
                         "data.ignore_columns",
                         quote(text.text), quote(column.name()));
    }
    days.push_back(day.value_or(NAN));
  }
  return days;
}

Misfits encode_feature(const Request& request, const CellColumn& column, Feature feature,
                       const Set& set) {
  if (feature.kind == Feature::Kind::category) return encode_categories(column, feature, set);
  const bool is_date = feature.kind == Feature::Kind::date;
  const std::vector<double> days =
      is_date ? read_days(request, column, feature) : std::vector<double>();
  for (const CellText& text : column.texts) {
    if (!is_date && (!feature.median || !is_no_value(text))) refuse_number(column, text);
  }
  const double median = feature.median.value_or(0);
  Misfits misfits;
  for (size_t row = 0; row < column.cells.size(); ++row) {
    const Cell cell = column.cells[row];
    if (is_date && cell.is_number()) {
      throw input_error("{} has the number {} among the dates of {}. Write it as a date",
                        column.file.path, cell.value, quote(column.name()));
    }
    double value = is_date ? days[cell.text_index()] : cell.value;
    if (std::isnan(value)) {
      value = median;
      feature.marks_gaps ? set(row, feature.width() - 1, 1) : static_cast<void>(++misfits.gaps);
    }
    if (!is_date) {
      set(row, 0, feature.spread == 0 ? value : std::asinh((value - median) / feature.spread));
      continue;
    }
    set(row, 0, value - median);
    for (size_t i = 0; i < (feature.has_times ? 3U : 2U); ++i) {
      const double angle = 2 * std::numbers::pi * std::fmod(value, periods[i]) / periods[i];
      set(row, 1 + 2 * i, std::sin(angle));
      set(row, 2 + 2 * i, std::cos(angle));
    }
  }
  return misfits;
}

}  // namespace trainhost::tasks
