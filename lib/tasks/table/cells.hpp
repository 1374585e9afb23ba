// A table's feature cells as they were read, before it is known what each column is.
#pragma once

#include <bit>
#include <cmath>
#include <set>

#include "base/spill.hpp"
#include "lib/rows/row_source.hpp"
#include "lib/tasks/common/request.hpp"
#include "lib/tokenizer/vocabulary.hpp"

namespace trainhost::tasks {

/// A number, or a NaN whose spare bits number a text of its column.
struct Cell {
  static constexpr uint64_t quiet_nan = 0x7FF8'0000'0000'0000;

  double value = 0;

  static Cell of_text(size_t index) { return {std::bit_cast<double>(quiet_nan | index)}; }
  [[nodiscard]] bool is_number() const { return !std::isnan(value); }
  [[nodiscard]] size_t text_index() const { return std::bit_cast<uint64_t>(value) & ~quiet_nan; }
};

struct CellText {
  std::string text;
  int64_t first_row = 0;  ///< its number in the file
  bool is_gap = false;
};

/// Some rows of one column, in memory.
struct CellColumn {
  const rows::FileInfo& file;
  size_t position;  ///< in the file
  std::vector<Cell> cells;
  std::vector<CellText> texts;  ///< each once, in the order of the rows

  [[nodiscard]] const std::string& name() const { return file.columns[position]; }
  [[nodiscard]] rows::Spot spot(const CellText& text) const { return {text.first_row, position}; }
};

/// How much of its cells, its texts and its inputs a table keeps in memory.
inline constexpr size_t table_bytes_in_memory = 16 << 20;

class Cells {
 public:
  /// `positions` are those of the columns in the file.
  Cells(const Request& request, const rows::FileInfo& file, std::vector<size_t> positions,
        rows::NumberReader& numbers);

  /// Row by row, each column in turn.
  void add(std::string_view text, int64_t row);
  void add_value(const Json& value, int64_t row);
  /// After the last row, and before `column`.
  void finish() { store_block(); }

  [[nodiscard]] size_t columns() const { return positions_.size(); }
  [[nodiscard]] size_t rows() const { return blocks_.size() / sizeof(Cell) / columns(); }
  [[nodiscard]] const std::string& name(size_t column) const {
    return file_.columns[positions_[column]];
  }
  [[nodiscard]] CellColumn column(size_t index) const { return column(index, 0, rows()); }
  [[nodiscard]] CellColumn column(size_t index, size_t first_row, size_t count) const;

 private:
  /// It precedes each text in `texts_`. A stored cell has its offset there.
  struct TextHead {
    int64_t row;
    size_t size;
  };

  [[nodiscard]] size_t next_column() const { return block_.size() % columns(); }
  void add_cell(Cell cell);
  void add_number(double value, int64_t row);
  void add_text(std::string_view text, int64_t row);
  void store_block();
  [[nodiscard]] CellText read_text(size_t offset) const;

  const rows::FileInfo& file_;
  std::vector<size_t> positions_;
  rows::NumberReader& numbers_;
  bool takes_units_;
  std::set<std::string, std::less<>> gap_texts_;
  std::set<double> gap_numbers_;
  size_t block_rows_;
  std::vector<Cell> block_;  ///< row by row
  Spill blocks_;             ///< each column by column
  Spill texts_;
  std::vector<TextMap<size_t>> offsets_;  ///< of each column's first texts, which are stored once
};

}  // namespace trainhost::tasks
