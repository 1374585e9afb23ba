#include "plugins/data/csv/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/tables/spelling.hpp"
#include "plugins/data/csv/number_header.hpp"

namespace trainhost::csv {
namespace {

using tables::folded;
using tables::quote;

constexpr size_t sampled_rows = 100;

/// The commonest width among the first rows, and how many have it.
struct Shape {
  size_t width = 0;
  size_t rows = 0;
};

template <class Width>
Shape sample_shape(RowReader reader, Width width_of) {
  std::map<size_t, size_t> rows_by_width;
  try {
    Row row;
    for (size_t i = 0; i < sampled_rows && reader.next(row); ++i) ++rows_by_width[width_of(row)];
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
    // Either the delimiter is the wrong one, or the fault is met again when the rows are read.
  }
  // Counting cells keeps a few lines of title from outvoting a short table.
  Shape best;
  for (const auto [width, rows] : rows_by_width) {
    if (width > 1 && width * rows >= best.width * best.rows) best = {width, rows};
  }
  return best;
}

char detect_delimiter(std::string_view text) {
  char best = ',';
  size_t most = 0;
  // The comma comes last and loses a tie, since it may also be the decimal mark.
  for (const char delimiter : {'\t', ';', '|', ','}) {
    const Shape shape =
        sample_shape({text, delimiter, ""}, [](const Row& row) { return row.cells.size(); });
    if (shape.rows > most) {
      most = shape.rows;
      best = delimiter;
    }
  }
  return best;
}

RowReader open_rows(std::string_view text, const Options& options, std::string_view origin) {
  size_t line = 1;
  for (; line <= options.skip_rows && !text.empty(); ++line) take_line(text);
  char delimiter = options.delimiter;
  std::string_view after_first = text;
  if (const auto first = take_line(after_first); first.size() == 5 && first.starts_with("sep=")) {
    if (delimiter == 0) delimiter = first.back();  // a hint meant for Excel
    text = after_first;
    ++line;
  }
  return {text, delimiter != 0 ? delimiter : detect_delimiter(text), origin, line};
}

bool is_title(const Row& row, size_t table_width) {
  const size_t filled =
      std::ranges::count_if(row.cells, [](const Cell& cell) { return !cell.raw.empty(); });
  if (row.extent() >= table_width && 2 * filled > table_width) return false;
  if (table_width == 2 && row.extent() == 2) return false;  // an unnamed index and one column
  const size_t numbers = std::ranges::count_if(
      row.cells, [](const Cell& cell) { return looks_like_number(cell.raw); });
  return numbers < 2 || 2 * numbers <= filled;  // a row of data with holes is no title
}

/// Whether a cell of `first` names the label column, rather than being one of its values.
bool names_labels(const Row& first, const RowReader& below, const Options& options,
                  const tables::Request& request) {
  std::vector<std::string> wanted = tables::usual_label_names();
  for (const auto* names : {&options.columns.labels, &request.trained.label_columns}) {
    for (const std::string& name : *names) wanted.push_back(folded(name));
  }
  const auto found = std::ranges::find_if(first.cells, [&](const Cell& cell) {
    return !looks_like_number(cell.raw) && std::ranges::count(wanted, folded(cell.text())) > 0;
  });
  if (found == first.cells.end()) return false;
  const size_t column = found - first.cells.begin();
  RowReader reader = below;
  Row row;
  for (size_t i = 0; i < sampled_rows && reader.next(row); ++i) {
    if (column < row.cells.size() && row.cells[column].raw == found->raw) return false;
  }
  return true;
}

/// pandas writes the header 0,1,2,... for columns that have no names.
bool counts_from_zero(const Row& row) {
  const size_t first = row.cells[0].raw.empty() ? 1 : 0;
  for (size_t i = first; i < row.extent(); ++i) {
    if (row.cells[i].raw != std::to_string(i - first)) return false;
  }
  return row.extent() >= first + 3;
}

/// Whether the row has the training file's names, or a label_column that can only be a name.
bool has_known_names(const Row& row, const Options& options, const tables::Schema& trained) {
  std::set<std::string> cells;
  for (const Cell& cell : row.cells) cells.insert(folded(cell.text()));
  const auto is_in_row = [&](const std::string& name) { return cells.contains(folded(name)); };
  if (!trained.feature_names.empty()) {
    return !trained.is_headerless && std::ranges::all_of(trained.feature_names, is_in_row);
  }
  return std::ranges::any_of(options.columns.labels, [&](const std::string& name) {
    return looks_like_number(name) && tables::column_position(name, row.cells.size()) < 0 &&
           is_in_row(name);
  });
}

bool is_header_of_numbers(const Row& first, RowReader below, const tables::Request& request) {
  std::vector<Row> sample;
  for (Row row; sample.size() < sampled_rows && below.next(row);) sample.push_back(row);
  const FirstRow verdict = judge_numbers(first, sample);
  if (verdict != FirstRow::either) return verdict == FirstRow::header;
  throw InputError(
      fmt::format("{}, row {}: its numbers are unlike those below it, so it could be a header. Set "
                  "data.header to true or false",
                  request.path, first.number));
}

bool is_flag(std::string_view text) { return folded(text) == "true" || folded(text) == "false"; }

bool is_header(const Row& first, const RowReader& below, const Options& options,
               const tables::Request& request) {
  const bool judges_numbers = request.trained.format >= 2;
  if (judges_numbers && has_known_names(first, options, request.trained)) return true;
  if (counts_from_zero(first)) {
    throw InputError(
        fmt::format("{}, row {}: 0, 1, 2, ... could be column names or data. Set data.header to "
                    "true or false",
                    request.path, first.number));
  }
  if (names_labels(first, below, options, request)) return true;
  Row second;
  RowReader(below).next(second);
  size_t words = 0;
  size_t numbers = 0;
  for (size_t i = 0; i < first.cells.size(); ++i) {
    const std::string_view text = first.cells[i].raw;
    if (looks_like_number(text) || (judges_numbers && is_flag(text))) {
      ++numbers;
    } else if (!tables::is_missing(text)) {
      words += i >= second.cells.size() || looks_like_number(second.cells[i].raw) ||
               (judges_numbers && is_flag(second.cells[i].raw));
    }
  }
  if (numbers == 0 || words > numbers) return true;
  return judges_numbers && is_header_of_numbers(first, below, request);
}

}  // namespace

Layout find_layout(std::string_view text, const Options& options, const tables::Request& request) {
  Layout layout{open_rows(text, options, request.path)};
  const size_t width = sample_shape(layout.rows, [](const Row& row) { return row.extent(); }).width;

  RowReader below = layout.rows;
  Row first;
  if (!below.next(first)) {
    throw InputError(fmt::format("{} has no rows. Export the data again", request.path));
  }
  // Only a header shows where a title ends; with header false, every row is data.
  const size_t title_row = first.number;
  const std::string title = quote(first.cells[first.extent() - 1].raw);
  for (size_t skipped = 0;
       options.header != false && skipped < sampled_rows && is_title(first, width) && width > 1;
       ++skipped) {
    Row next;
    if (!below.next(next)) break;
    first = std::move(next);
  }
  layout.header.is_in_file =
      options.header ? *options.header : is_header(first, below, options, request);

  if (first.number != title_row && !layout.header.is_in_file) {
    throw InputError(fmt::format(
        "{}, row {}: it has fewer cells than the table below, so it could be a title, a header or "
        "data. Complete it, or skip it with data.skip_rows",
        request.path, title_row));
  }
  if (first.number != title_row) {
    request.inform(fmt::format("{}: the header is row {}; the text above it ({}) is skipped",
                               request.path, first.number, title));
  }
  if (layout.header.is_in_file) layout.rows = below;
  const size_t columns =
      layout.header.is_in_file ? first.extent() : std::max(width, first.extent());
  for (size_t i = 0; i < columns; ++i) {
    layout.header.names.push_back(layout.header.is_in_file ? first.cells[i].text()
                                                           : std::to_string(i));
  }
  return layout;
}

}  // namespace trainhost::csv
