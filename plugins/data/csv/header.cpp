#include "plugins/data/csv/header.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace trainhost::csv {
namespace {

using Numbers = std::vector<double>;
using Records = std::span<const Record>;
using rows::folded;
using rows::HeaderHints;
using rows::looks_like_number;

Records sample(Records records) { return records.first(std::min(records.size(), sampled_rows)); }

/// The commonest width among some rows, and how many have it.
struct Shape {
  size_t width = 0;
  size_t rows = 0;
};

Shape commonest(const std::map<size_t, size_t>& rows_by_width) {
  // Counting cells keeps a few lines of title from outvoting a short table.
  Shape best;
  for (const auto [width, rows] : rows_by_width) {
    if (width > 1 && width * rows >= best.width * best.rows) best = {width, rows};
  }
  return best;
}

size_t count_numbers(const Record& row) {
  size_t numbers = 0;
  for (size_t i = 0; i < row.cells.size(); ++i) numbers += looks_like_number(row.cell(i));
  return numbers;
}

bool is_sole_column(const Record& row, const HeaderHints& hints) {
  return row.extent() == 1 &&
         std::ranges::count(hints.sole_columns, folded(row.cell(0)), folded) > 0;
}

bool is_title(const Record& row, size_t table_width) {
  const size_t filled = std::ranges::count_if(
      row.cells, [](std::string_view cell) { return !rows::without_padding(cell).empty(); });
  if (row.extent() >= table_width && 2 * filled > table_width) return false;
  if (table_width == 2 && row.extent() == 2) return false;  // an unnamed index and one column
  const size_t numbers = count_numbers(row);
  return numbers < 2 || 2 * numbers <= filled;  // a row of data with holes is no title
}

/// Whether a cell of `first` names the label column, rather than being one of its values.
bool names_labels(const Record& first, Records below, const HeaderHints& hints) {
  std::set<std::string> wanted;
  for (const auto* names :
       {&hints.usual_labels, &hints.named_labels, &hints.trained.label_columns}) {
    for (const std::string& name : *names) wanted.insert(folded(name));
  }
  for (size_t column = 0; column < first.cells.size(); ++column) {
    const std::string_view name = first.cell(column);
    if (looks_like_number(name) || !wanted.contains(folded(name))) continue;
    return std::ranges::none_of(below, [&](const Record& row) {
      return column < row.cells.size() && row.cell(column) == name;
    });
  }
  return false;
}

/// pandas writes the header 0,1,2,... for columns that have no names.
bool counts_from_zero(const Record& row) {
  const size_t first = row.cell(0).empty() ? 1 : 0;
  const size_t extent = row.extent();
  for (size_t i = first; i < extent; ++i) {
    if (row.cell(i) != std::to_string(i - first)) return false;
  }
  return extent >= first + 3;
}

/// Whether the row has the training file's names, or a label_column that can only be a name.
bool has_known_names(const Record& row, const HeaderHints& hints) {
  std::set<std::string> cells;
  for (size_t i = 0; i < row.cells.size(); ++i) cells.insert(folded(row.cell(i)));
  const auto is_in_row = [&](const std::string& name) { return cells.contains(folded(name)); };
  if (!hints.trained.feature_names.empty()) {
    return !hints.trained.headerless && std::ranges::all_of(hints.trained.feature_names, is_in_row);
  }
  return std::ranges::any_of(hints.named_labels, [&](const std::string& name) {
    return looks_like_number(name) && rows::column_position(name, row.cells.size()) < 0 &&
           is_in_row(name);
  });
}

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
  for (const size_t column : columns) {
    if (column >= row.cells.size()) return {};
    const std::optional<double> value = rows::read_in_any_style(row.cell(column));
    if (!value) return {};
    numbers.push_back(*value);
  }
  return numbers;
}

enum class FirstRow : uint8_t { data, header, either };

/// Tells a header of numbers, such as years or wavelengths, from a first row of data.
FirstRow judge_numbers(const Record& first, Records below) {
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

/// Whether most of its words come again below, as categories do and names of columns do not.
bool has_categories(const Record& first, Records below) {
  size_t repeated = 0;
  for (size_t column = 0; column < first.cells.size(); ++column) {
    if (first.cell(column).empty()) continue;
    repeated += std::ranges::any_of(below, [&](const Record& row) {
      return column < row.cells.size() && row.cell(column) == first.cell(column);
    });
  }
  const bool is_repeated_whole = std::ranges::any_of(below, [&](const Record& row) {
    return std::ranges::equal(row.cells, first.cells);  // the header of a second, appended file
  });
  return 2 * repeated > first.cells.size() && !is_repeated_whole;
}

bool is_header(const Record& first, Records below, const HeaderHints& hints,
               const std::string& path) {
  const auto refuse = [&](std::string_view cause) {
    throw input_error("{}, row {}: {}. Set data.header to true or false", path, first.line, cause);
  };
  const bool judges_numbers = hints.trained.table_format >= 2;
  if (judges_numbers && has_known_names(first, hints)) return true;
  if (counts_from_zero(first)) refuse("0, 1, 2, ... could be column names or data");
  if (names_labels(first, below, hints)) return true;

  const auto is_value = [&](std::string_view text) {
    return looks_like_number(text) || (judges_numbers && rows::read_flag(text).has_value());
  };
  size_t words = 0;
  size_t numbers = 0;
  for (size_t i = 0; i < first.cells.size(); ++i) {
    if (is_value(first.cell(i))) {
      ++numbers;
    } else if (!rows::is_missing(first.cell(i))) {
      words += below.empty() || i >= below[0].cells.size() || is_value(below[0].cell(i));
    }
  }
  if (numbers == 0 && words == 0 && hints.trained.table_format >= 3)
    return !hints.trained.headerless && !has_categories(first, below);
  if (numbers == 0 || words > numbers) return true;
  if (!judges_numbers) return false;
  const FirstRow verdict = judge_numbers(first, below);
  if (verdict == FirstRow::either)
    refuse("its numbers are unlike those below it, so it could be a header");
  return verdict == FirstRow::header;
}

}  // namespace

std::string_view first_lines(std::string_view text) {
  constexpr size_t least_bytes = size_t{64} << 10;
  size_t end = 0;
  for (size_t lines = 0; lines < 2 * sampled_rows && end < text.size(); ++lines)
    end = std::min(text.find('\n', text.find_first_not_of('\n', end)), text.size());
  return text.substr(0, text.find('\n', std::max(end, least_bytes)));
}

char detect_delimiter(std::string_view text, const HeaderHints& hints) {
  constexpr char none = '\x1F';  // a control character, so each line is one cell
  char best = ',';
  size_t most = 0;
  // The comma comes last and loses a tie, since it may also be the decimal mark.
  for (const char delimiter : {'\t', ';', '|', ','}) {
    std::map<size_t, size_t> rows_by_width;
    try {
      RecordReader reader(std::string(first_lines(text)), delimiter, "");
      Record row;
      for (size_t i = 0; i < sampled_rows && reader.next(row); ++i) {
        if (i == 0 && is_sole_column(row, hints)) return row.cells.size() == 1 ? none : delimiter;
        ++rows_by_width[row.cells.size()];
      }
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
      // Either the delimiter is the wrong one, or the error comes again when the rows are read.
    }
    if (const size_t rows = commonest(rows_by_width).rows; rows > most) {
      most = rows;
      best = delimiter;
    }
  }
  return best;
}

bool is_divided_by_blanks(std::string_view text, char detected) {
  const auto shape_under = [](std::string lines, char delimiter) {
    std::map<size_t, size_t> rows_by_width;
    try {
      RecordReader reader(std::move(lines), delimiter, "");
      Record row;
      for (size_t i = 0; i < sampled_rows && reader.next(row); ++i)
        ++rows_by_width[delimiter == ' ' ? row.extent() : row.cells.size()];
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the rows so far decide
    }
    return commonest(rows_by_width);
  };
  std::string lines(first_lines(text));
  const Shape other = shape_under(lines, detected);
  std::ranges::replace(lines, '\t', ' ');
  const Shape blanks = shape_under(lines, ' ');
  // Tabs may set off one column of names from others that spaces divide.
  return blanks.rows > other.rows ||
         (detected == '\t' && blanks.rows == other.rows && blanks.width > other.width);
}

Header find_header(Records records, std::optional<bool> has_header, const HeaderHints& hints,
                   const std::string& path) {
  std::map<size_t, size_t> rows_by_width;
  for (const Record& row : sample(records)) ++rows_by_width[row.extent()];
  const size_t width = commonest(rows_by_width).width;

  // Only a header shows where a title ends; with header false, every row is data.
  size_t titles = 0;
  while (has_header != false && width > 1 && titles < std::min(sampled_rows, records.size() - 1) &&
         is_title(records[titles], width) && !is_sole_column(records[titles], hints)) {
    ++titles;
  }
  const Record& first = records[titles];
  Header header;
  header.is_in_file =
      has_header ? *has_header : is_header(first, sample(records.subspan(titles + 1)), hints, path);
  if (titles > 0 && !header.is_in_file) {
    throw input_error(
        "{}, row {}: it has fewer cells than the table below, so it could be a title, a header or "
        "data. Complete it, or skip it with data.skip_rows",
        path, records[0].line);
  }
  if (titles > 0) {
    header.note = fmt::format("{}: the header is row {}; the text above it ({}) is skipped", path,
                              first.line, rows::quote(records[0].cell(records[0].extent() - 1)));
  }
  header.first_data = header.is_in_file ? titles + 1 : 0;
  const size_t columns = header.is_in_file ? first.extent() : std::max(width, first.extent());
  for (size_t i = 0; i < columns; ++i)
    header.names.push_back(header.is_in_file ? std::string(first.cell(i)) : std::to_string(i));
  return header;
}

}  // namespace trainhost::csv
