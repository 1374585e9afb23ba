// Splits delimited text into rows and cells (RFC 4180, with any line ends).
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainhost::csv {

inline constexpr size_t max_columns = 1'000'000;

struct Cell {
  std::string_view raw;  ///< without its quotes and the spaces around it
  bool quoted = false;

  /// With doubled quotes made single.
  [[nodiscard]] std::string text() const;
};

struct Row {
  size_t number = 0;  ///< the line on which it starts, from 1
  std::vector<Cell> cells;

  /// The cells up to the last that is not empty.
  [[nodiscard]] size_t extent() const;
};

/// A position in the text; a copy reads ahead.
class RowReader {
 public:
  RowReader(std::string_view text, char delimiter, std::string_view origin, size_t first_line = 1)
      : rest_(text), origin_(origin), line_(first_line), delimiter_(delimiter) {}

  /// Reads the next row that is not empty. Throws InputError for a misplaced quote.
  bool next(Row& row);

  [[nodiscard]] char delimiter() const { return delimiter_; }

 private:
  Cell read_cell(const Row& row);
  Cell read_quoted_cell(const Row& row);
  void skip_spaces();
  [[nodiscard]] bool ends_cell(char letter) const {
    return letter == delimiter_ || letter == '\n' || letter == '\r';
  }

  std::string_view rest_;
  std::string_view origin_;
  size_t line_;
  char delimiter_;
};

/// Removes the first line from `text` and returns it without its line end.
std::string_view take_line(std::string_view& text);

}  // namespace trainhost::csv
