// Splits delimited text into records and cells.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/rows/spelling.hpp"

namespace trainhost::csv {

inline constexpr size_t max_columns = 1'000'000;

struct Record {
  int64_t line = 0;                         ///< on which it starts, from 1
  std::span<const std::string_view> cells;  ///< without their quotes
  std::shared_ptr<const void> owner;        ///< keeps `cells` alive

  /// Without the spaces around it.
  [[nodiscard]] std::string_view cell(size_t at) const { return rows::without_padding(cells[at]); }
  /// The number of cells up to the last that is not blank.
  [[nodiscard]] size_t extent() const;
};

/// Takes RFC 4180, and also records of different lengths and spaces around a quoted cell.
class RecordReader {
 public:
  /// Gives the next whole lines; none at the end.
  using More = std::function<std::string()>;

  /// The lines of `text` and of `more`, which follow it, end in \n alone.
  RecordReader(std::string text, char delimiter, std::string origin, int64_t first_line = 1,
               More more = {});

  /// Reads the next record that is not blank. Throws InputError for a misplaced quote.
  bool next(Record& record);
  /// About how much of the text has been read.
  [[nodiscard]] size_t offset() const { return done_ + offset_; }

 private:
  struct Block;

  bool take_lines(bool up_to_quote);
  size_t find_closing_quote(size_t from);
  void check_quotes();
  void parse_block();

  std::string text_;   ///< whole records
  std::string ahead_;  ///< from `taken_` on, the lines that follow them
  More more_;
  char delimiter_;
  std::string origin_;
  int64_t line_;
  const char* quote_error_ = nullptr;  ///< about the last cell, at which `text_` was then cut
  bool has_quotes_ = false;
  size_t done_ = 0, offset_ = 0, taken_ = 0;
  std::shared_ptr<Block> block_;
  size_t next_record_ = 0;  ///< in `block_`
};

}  // namespace trainhost::csv
