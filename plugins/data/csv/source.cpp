#include "plugins/data/csv/source.hpp"

#include <algorithm>
#include <utility>

#include "plugins/data/csv/header.hpp"

namespace trainhost::csv {
namespace {

void check_width(const Record& row, const rows::FileInfo& file) {
  const size_t width = file.columns.size();
  const bool is_short = row.cells.size() < width;
  if (row.cells.size() == width || (!is_short && row.extent() <= width)) return;
  throw input_error(
      "{}, column {}: the table has {} columns, and this row, which starts with {}, has {}. {}",
      file.place(row.line), std::min(row.cells.size(), width) + 1, width, rows::quote(row.cell(0)),
      is_short ? row.cells.size() : row.extent(),
      is_short ? "Complete it, or remove it"
               : "Put quotes around a cell that holds the delimiter, and name every column");
}

class CsvRows : public rows::RowSource {
 public:
  CsvRows(std::string text, const std::string& path, const Options& options,
          const rows::HeaderHints& hints, std::optional<rows::LineReader> rest)
      : rest_(std::move(rest)) {
    rows::unify_line_ends(text);
    size_t line = 1, start = 0;
    const auto skip_line = [&] {
      start = std::min(text.find('\n', start), text.size() - 1) + 1;
      if (start == text.size()) std::tie(text, start) = std::pair(more(), 0);
      ++line;
    };
    if (text.empty()) text = more();
    while (line <= options.skip_rows && !text.empty()) skip_line();
    char delimiter = options.delimiter;
    if (const std::string first = text.substr(start, 6);
        first.starts_with("sep=") && first.substr(0, first.find('\n')).size() == 5) {
      if (delimiter == 0) delimiter = first[4];  // as Excel takes it
      skip_line();
    }
    text.erase(0, start);
    if (delimiter == 0) {
      add_first_lines(text);
      delimiter = detect_delimiter(text, hints);
      are_tabs_blanks_ =
          rows::unpacked_name(path).ends_with(".data") && is_divided_by_blanks(text, delimiter);
    }
    if (are_tabs_blanks_) {
      std::ranges::replace(text, '\t', ' ');
      delimiter = ' ';
    }
    reader_.emplace(std::move(text), delimiter, path, line, [this] { return more(); });

    for (Record row; head_.size() <= 2 * sampled_rows && reader_->next(row);) head_.push_back(row);
    if (head_.empty()) throw input_error("{} has no rows. Export the data again", path);
    Header header = find_header(head_, options.header, hints, path);
    if (!header.note.empty()) options.inform(header.note);
    head_.erase(head_.begin(), head_.begin() + static_cast<int64_t>(header.first_data));
    if (head_.empty()) {
      throw input_error("{} has a header and no rows of data. Export the data again", path);
    }
    info_ = {.path = path,
             .columns = std::move(header.names),
             .unit = "row",
             .has_types = false,
             .has_header = header.is_in_file,
             .is_header_guessed = !options.header.has_value(),
             .number_style = options.numbers};
    // Semicolons come from the countries that group thousands with a point.
    info_.number_style.may_group_with_points = delimiter == ';';
  }

  rows::Chunk next() override {
    constexpr size_t chunk_bytes = size_t{256} << 10;
    std::vector<Record> records = std::exchange(head_, {});
    const size_t end = reader_->offset() + chunk_bytes;
    for (Record row; reader_->offset() < end && reader_->next(row);)
      records.push_back(std::move(row));
    if (records.empty()) return {};
    return [this, all = std::move(records)](const rows::RowVisitor& visit) {
      for (const Record& row : all) {
        check_width(row, info_);
        visit({.number = row.line, .cells = row.cells});
      }
    };
  }

  [[nodiscard]] uint64_t bytes_read() const override { return rest_ ? rest_->bytes_read() : 0; }

 private:
  std::string more() {
    std::string text = (rest_ ? rest_->next() : std::nullopt).value_or(rows::Lines()).text;
    if (are_tabs_blanks_) std::ranges::replace(text, '\t', ' ');
    return text;
  }

  /// Reads on until the text has all that its delimiter is judged by.
  void add_first_lines(std::string& text) {
    while (text.size() < rows::max_line_bytes / 2 && first_lines(text).size() + 1 >= text.size()) {
      for (const size_t wanted = 2 * text.size(); text.size() <= wanted;) {
        const std::string lines = more();
        if (lines.empty()) return;
        text += lines;
      }
    }
  }

  std::optional<rows::LineReader> rest_;
  bool are_tabs_blanks_ = false;
  std::optional<RecordReader> reader_;
  std::vector<Record> head_;  ///< read to find the header, and not yet returned
};

}  // namespace

std::unique_ptr<rows::RowSource> open_rows(std::string text, const std::string& path,
                                           const Options& options, const rows::HeaderHints& hints,
                                           std::optional<rows::LineReader> rest) {
  return std::make_unique<CsvRows>(std::move(text), path, options, hints, std::move(rest));
}

}  // namespace trainhost::csv
