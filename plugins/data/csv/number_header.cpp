#include "plugins/data/csv/number_header.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "lib/rows/numbers.hpp"

namespace trainhost::csv {
namespace {

using rows::looks_like_number;
using rows::NumberReader;
using Numbers = std::vector<double>;

bool is_whole(double value) { return value == std::floor(value); }

bool are_years(const Numbers& row) {
  return std::ranges::all_of(
      row, [](double each) { return is_whole(each) && each >= 1800 && each <= 2200; });
}

bool is_in_order(const Numbers& row) {
  return std::ranges::is_sorted(row) || std::ranges::is_sorted(row, std::greater());
}

bool is_evenly_spaced(const Numbers& row) {
  const double step = row[1] - row[0];
  const auto is_other_step = [&](double left, double right) {
    return std::abs(right - left - step) > 1e-6 * std::abs(step);
  };
  return step != 0 && std::ranges::adjacent_find(row, is_other_step) == row.end();
}

/// Whether a cell is written as a whole number above fractions, or lies far outside their range.
bool stands_out(std::string_view cell, double value, const Numbers& below) {
  constexpr size_t enough_rows = 8;
  if (below.size() < enough_rows) return false;
  const size_t wholes = std::ranges::count_if(below, is_whole);
  if (cell.find_first_of(".,eE") == std::string_view::npos && 4 * wholes < below.size())
    return true;
  const auto [least, most] = std::ranges::minmax(below);
  return std::max(least - value, value - most) > 4 * (most - least);
}

/// The numbers in these columns; none unless each of them has one.
Numbers numbers_in(const Record& row, const std::vector<size_t>& columns) {
  Numbers numbers;
  NumberReader reader;
  for (const size_t column : columns) {
    if (column >= row.cells.size()) return {};
    std::optional<double> value = reader.read(row.cell(column));
    for (const char mark : {',', '.', ' ', '\''}) {
      if (!value) value = NumberReader({.thousands = mark}).read(row.cell(column));
    }
    if (!value) return {};
    numbers.push_back(*value);
  }
  return numbers;
}

}  // namespace

FirstRow judge_numbers(const Record& first, std::span<const Record> below) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < first.cells.size(); ++column) {
    if (looks_like_number(first.cell(column))) columns.push_back(column);
  }
  const Numbers names = numbers_in(first, columns);
  if (names.size() < 2 || std::set(names.begin(), names.end()).size() < names.size())
    return FirstRow::data;
  const bool has_years = are_years(names);
  if (!has_years && !is_in_order(names)) return FirstRow::data;

  std::vector<Numbers> rows;
  for (const Record& row : below) {
    if (Numbers numbers = numbers_in(row, columns); !numbers.empty())
      rows.push_back(std::move(numbers));
  }
  if (rows.empty()) return FirstRow::data;
  size_t standing_out = 0;
  Numbers values(rows.size());
  for (size_t i = 0; i < names.size(); ++i) {
    std::ranges::transform(rows, values.begin(), [&](const Numbers& row) { return row[i]; });
    standing_out += stands_out(first.cell(columns[i]), names[i], values);
  }
  const bool is_unlike = 2 * standing_out > names.size();
  if (has_years && std::ranges::none_of(rows, are_years))
    return is_unlike ? FirstRow::header : FirstRow::either;
  // A short run of small numbers is often chance.
  const bool is_series = names.size() >= (has_years ? 3 : 5) && is_evenly_spaced(names) &&
                         10 * std::ranges::count_if(rows, is_evenly_spaced) <= std::ssize(rows);
  return is_unlike || is_series ? FirstRow::either : FirstRow::data;
}

}  // namespace trainhost::csv
