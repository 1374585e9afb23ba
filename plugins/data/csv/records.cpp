#include "plugins/data/csv/records.hpp"

#include <arrow/csv/parser.h>
#include <arrow/memory_pool.h>

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "lib/rows/lines.hpp"

namespace trainhost::csv {

size_t Record::extent() const {
  size_t extent = cells.size();
  while (extent > 0 && cell(extent - 1).empty()) --extent;
  return extent;
}

/// Records with the same number of cells, which is all that Arrow parses at once.
struct RecordReader::Block {
  Block(const arrow::csv::ParseOptions& options, int32_t columns, size_t most_records)
      : parser(arrow::system_memory_pool(), options, columns, -1,
               static_cast<int32_t>(most_records)) {}

  arrow::csv::BlockParser parser;
  std::vector<std::string_view> cells;  ///< record by record

  [[nodiscard]] size_t records() const { return parser.num_rows(); }
  [[nodiscard]] size_t width() const { return parser.num_cols(); }
};

RecordReader::RecordReader(std::string text, char delimiter, std::string origin, int64_t first_line,
                           More more)
    : ahead_(std::move(text)),
      more_(std::move(more)),
      delimiter_(delimiter),
      origin_(std::move(origin)),
      line_(first_line) {}

/// Appends the lines that are at hand to `text_`. False at the end.
bool RecordReader::take_lines(bool up_to_quote) {
  if (taken_ == ahead_.size()) {
    ahead_ = more_ ? more_() : "";
    taken_ = 0;
    if (ahead_.empty()) return false;
  }
  if (!ahead_.ends_with('\n')) ahead_ += '\n';
  const size_t quote = up_to_quote ? ahead_.find('"', taken_) : std::string::npos;
  const size_t end = quote == std::string::npos ? ahead_.size() : ahead_.find('\n', quote) + 1;
  text_.append(ahead_, taken_, end - taken_);
  taken_ = end;
  return true;
}

/// It takes no more lines than the cell needs, since the last of them could open another.
size_t RecordReader::find_closing_quote(size_t from) {
  while (true) {
    const size_t at = text_.find('"', from);
    if (at != std::string::npos && text_[at + 1] != '"') return at;
    from = at == std::string::npos ? text_.size() : at + 2;
    if (at == std::string::npos && (from > rows::max_line_bytes || !take_lines(true))) return at;
  }
}

/// Arrow reads "2"5 as 25, takes a quote that never closes, and sees no quote after a space. This
/// finds the first two, and removes the spaces around quoted cells.
void RecordReader::check_quotes() {
  const auto is_space = [&](char each) {
    return (each == ' ' || each == '\t') && each != delimiter_;
  };
  const auto ends_cell = [&](char each) { return each == delimiter_ || each == '\n'; };
  size_t kept = 0;
  size_t unread = 0;
  const auto keep = [&](size_t begin, size_t end) {
    std::char_traits<char>::move(&text_[kept], &text_[begin], end - begin);
    kept += end - begin;
  };
  for (size_t open = text_.find('"'); open != std::string::npos;) {
    size_t start = open;
    while (start > unread && is_space(text_[start - 1])) --start;
    if (start > 0 && !ends_cell(text_[start - 1])) {  // it is inside a cell, as in 12"
      open = text_.find('"', open + 1);
      continue;
    }
    keep(unread, start);
    const size_t close = find_closing_quote(open + 1);
    for (unread = close + 1; close != std::string::npos && is_space(text_[unread]);) ++unread;
    if (close == std::string::npos || !ends_cell(text_[unread])) {
      quote_error_ = close != std::string::npos ? "text follows the closing quote"
                     : text_.size() > rows::max_line_bytes
                         ? "a quote opens here and does not close within 1 GiB"
                         : "a quote opens here and never closes";
      text_.replace(kept, std::string::npos, "\"\"\n");
      return;
    }
    keep(open, close + 1);
    has_quotes_ = true;
    open = text_.find('"', unread);
  }
  text_.erase(kept, unread - kept);
}

/// Blocks double in size while the records keep their width, and start again at one when it
/// changes.
void RecordReader::parse_block() {
  constexpr size_t most_cells = size_t{1} << 14;
  arrow::csv::ParseOptions options;
  options.delimiter = delimiter_;
  options.newlines_in_values = true;
  options.ignore_empty_lines = false;  // so that lines can be counted

  int32_t width = block_ ? block_->parser.num_cols() : -1;
  size_t records = block_ ? std::min(2 * block_->records(), most_cells / width + 1) : 1;
  for (size_t window = size_t{64} << 10;;) {
    block_ = std::make_shared<Block>(options, width, records);
    uint32_t parsed = 0;
    const arrow::Status status =
        block_->parser.Parse(std::string_view(text_).substr(offset_, window), &parsed);
    if (status.ok() && parsed > 0) {
      offset_ += parsed;
      break;
    }
    if (!status.ok() && width >= 0) {
      width = -1;
      records = 1;
    } else if (offset_ + window < text_.size()) {
      window *= 4;  // the record is longer than the window
    } else {
      throw input_error("{}, row {}: it cannot be read as CSV ({:.200}). Check the file", origin_,
                        line_, status.message());
    }
  }
  if (block_->width() > max_columns) {
    throw input_error("{}, row {}: it has more than {} columns. Save data this wide as .npy",
                      origin_, line_, max_columns);
  }
  const size_t stride = block_->width();
  block_->cells.resize(block_->records() * stride);
  for (int32_t column = 0; column < block_->parser.num_cols(); ++column) {
    size_t at = column;
    std::ignore =
        block_->parser.VisitColumn(column, [&](const uint8_t* bytes, uint32_t size, bool quoted) {
          const std::string_view cell(reinterpret_cast<const char*>(bytes), size);
          // As a delimiter, a run of spaces counts once. `next` removes the cells that stay null.
          if (delimiter_ != ' ' || quoted || !rows::without_padding(cell).empty())
            block_->cells[at] = cell;
          at += stride;
          return arrow::Status::OK();
        });
  }
  next_record_ = 0;
}

bool RecordReader::next(Record& record) {
  while (true) {
    if (!block_ || next_record_ == block_->records()) {
      if (offset_ == text_.size()) {
        done_ += std::exchange(offset_, 0);
        text_.clear();
        if (!take_lines(false)) return false;
        check_quotes();
      }
      parse_block();
    }
    std::span cells =
        std::span(block_->cells).subspan(next_record_++ * block_->width(), block_->width());
    if (delimiter_ == ' ') {
      const auto gaps =
          std::ranges::remove(cells.first(cells.size() - 1), nullptr, &std::string_view::data);
      gaps.begin()[0] = cells.back();
      cells = cells.first(cells.size() - gaps.size());
    }
    record = {line_++, cells, block_};
    if (has_quotes_) {
      for (const std::string_view cell : cells) line_ += std::ranges::count(cell, '\n');
    }
    if (quote_error_ != nullptr && offset_ == text_.size() && next_record_ == block_->records()) {
      throw input_error(
          "{}, row {}, column {}: {}. Put the whole cell in quotes, and double the quotes inside "
          "it",
          origin_, record.line, cells.size(), quote_error_);
    }
    if (record.extent() > 0) return true;
  }
}

}  // namespace trainhost::csv
