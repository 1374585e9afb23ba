#include "plugins/data/csv/rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <trainhost/cpp/error.hpp>

namespace trainhost::csv {
namespace {

constexpr std::string_view no_break_space = "\xC2\xA0";

std::string_view without_padding(std::string_view text) {
  const auto is_space = [](char letter) { return static_cast<unsigned char>(letter) <= ' '; };
  while (!text.empty() && (is_space(text.front()) || text.starts_with(no_break_space))) {
    text.remove_prefix(is_space(text.front()) ? 1 : no_break_space.size());
  }
  while (!text.empty() && (is_space(text.back()) || text.ends_with(no_break_space))) {
    text.remove_suffix(is_space(text.back()) ? 1 : no_break_space.size());
  }
  return text;
}

size_t count_line_ends(std::string_view text) {
  size_t count = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    count += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
  }
  return count;
}

}  // namespace

std::string Cell::text() const {
  std::string text;
  for (size_t i = 0; i < raw.size(); ++i) {
    text += raw[i];
    if (quoted && raw[i] == '"') ++i;
  }
  return text;
}

size_t Row::extent() const {
  size_t extent = cells.size();
  while (extent > 0 && cells[extent - 1].raw.empty()) --extent;
  return extent;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return line;
}

bool RowReader::next(Row& row) {
  while (!rest_.empty()) {
    row.number = line_;
    row.cells.clear();
    while (true) {
      row.cells.push_back(read_cell(row));
      if (!rest_.starts_with(delimiter_)) break;
      rest_.remove_prefix(1);
      if (row.cells.size() == max_columns) {
        throw InputError(
            fmt::format("{}, row {}: it has more than {} columns. Save data this wide as .npy",
                        origin_, row.number, max_columns));
      }
    }
    take_line(rest_);
    ++line_;
    if (row.extent() > 0) return true;
  }
  return false;
}

void RowReader::skip_spaces() {
  // As a delimiter, a run of spaces counts once: read_cell skips those after the first.
  while (rest_.starts_with(' ') || (delimiter_ != '\t' && rest_.starts_with('\t'))) {
    rest_.remove_prefix(1);
  }
}

Cell RowReader::read_cell(const Row& row) {
  skip_spaces();
  if (rest_.starts_with('"')) return read_quoted_cell(row);
  size_t end = 0;
  while (end < rest_.size() && !ends_cell(rest_[end])) ++end;
  const Cell cell{without_padding(rest_.substr(0, end))};
  rest_.remove_prefix(end);
  return cell;
}

Cell RowReader::read_quoted_cell(const Row& row) {
  const auto refuse = [&](std::string_view cause) {
    return InputError(fmt::format(
        "{}, row {}, column {}: {}. Put the whole cell in quotes, and double the quotes inside it",
        origin_, row.number, row.cells.size() + 1, cause));
  };
  size_t close = rest_.find('"', 1);
  while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) {
    close = rest_.find('"', close + 2);
  }
  if (close == std::string_view::npos) throw refuse("a quote opens here and never closes");
  const std::string_view content = rest_.substr(1, close - 1);
  line_ += count_line_ends(content);
  rest_.remove_prefix(close + 1);
  if (delimiter_ != ' ') skip_spaces();
  if (!rest_.empty() && !ends_cell(rest_[0])) throw refuse("text follows the closing quote");
  return {without_padding(content), true};
}

}  // namespace trainhost::csv
