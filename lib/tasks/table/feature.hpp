// What was learned of one column of a table, and the inputs that it becomes.
#pragma once

#include "lib/tasks/table/cells.hpp"

namespace trainhost::tasks {

struct Feature {
  enum class Kind : uint8_t { number, category, date };

  Kind kind = Kind::number;
  /// Of numbers or of days. It fills a gap, and a model of table format 1 or 2 has none.
  std::optional<double> median;
  bool marks_gaps = false;  ///< the training rows had some, so one more input is 1 for a gap
  double spread = 0;        ///< unless 0, a number becomes asinh((x - median) / spread)
  std::vector<std::string> categories;  ///< sorted; "" stands for a gap
  bool has_times = false;
  std::optional<bool> day_first;

  /// A plain number is its median alone.
  [[nodiscard]] Json to_json() const;
  static Feature from_json(const Json& json);

  [[nodiscard]] size_t width() const;
  [[nodiscard]] bool is_indicator(size_t input) const {
    return kind == Kind::category || (marks_gaps && input + 1 == width());
  }
  /// For the user; "" for a plain number.
  [[nodiscard]] std::string describe() const;
};

/// Under which name a cell counts as a category.
std::string category_of(const CellText& text);
std::string category_of(double number);

/// Whether it is a gap in a column of numbers or dates, though it could be a category in another.
bool is_no_value(const CellText& text);

/// The days since 1970 of each of a column's texts, NaN for a gap. It refuses any other text, and
/// sets the feature's day_first if the texts show it.
std::vector<double> read_days(const Request& request, const CellColumn& column, Feature& feature);

/// What the rows that did not fit the training rows became.
struct Misfits {
  int64_t unseen = 0, gaps = 0;
};

/// Calls set(row, input, value) for the inputs that are not 0.
Misfits encode_feature(const Request& request, const CellColumn& column, Feature feature,
                       const std::function<void(size_t, size_t, double)>& set);

}  // namespace trainhost::tasks
