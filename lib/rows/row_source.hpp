// What a file format gives the tasks: rows, in chunks that several threads can work on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/schema.hpp"
#include "lib/rows/numbers.hpp"

namespace trainhost::rows {

/// A row's number holds the position of its file among those of a split, above these bits.
inline constexpr int line_bits = 40;
inline int64_t line_of(int64_t number) { return number & ((int64_t{1} << line_bits) - 1); }

/// Valid only during the call that it is passed to.
struct Row {
  int64_t number = 0;                       ///< of its line or row, from 1
  const Json* values = nullptr;             ///< an object, if the format has types
  std::span<const std::string_view> cells;  ///< otherwise the text of each column, not trimmed
  /// If it is set: `values` with the members of each object in the file's order, at some cost.
  std::function<nlohmann::ordered_json()> in_order;
};
using RowVisitor = std::function<void(const Row&)>;

/// Some rows. It can be run on any thread, and more than once.
using Chunk = std::function<void(const RowVisitor&)>;

/// What a source knows about its file as a whole.
struct FileInfo {
  std::string path;
  std::vector<std::string> columns;  ///< in the file's order
  const char* unit = "line";         ///< what messages call a row's number
  bool numbers_lines = true;         ///< a row's number is its line in the file
  bool has_types = true;             ///< see Row
  bool has_header = true;            ///< if not, the columns are called "0", "1", ...
  bool is_header_guessed = false;    ///< the user did not say whether there is one
  NumberStyle number_style{.decimal = '.'};
  std::vector<std::string> more_paths;
  /// The names of the classes, for columns that hold their numbers.
  std::map<std::string, std::vector<std::string>> class_names;

  [[nodiscard]] const std::string& path_of(int64_t row) const {
    return row >> line_bits == 0 ? path : more_paths.at((row >> line_bits) - 1);
  }
  /// "train.jsonl, line 3"
  [[nodiscard]] std::string place(int64_t row) const;
  /// Adds `, column 2 ("name")` where columns have fixed positions.
  [[nodiscard]] std::string place(Spot spot) const;

  /// Throws an InputError that starts with the cell's place.
  template <class... Args>
  [[noreturn]] void refuse(Spot spot, fmt::format_string<Args...> cause, Args&&... args) const {
    throw input_error("{}: {}", place(spot), fmt::format(cause, std::forward<Args>(args)...));
  }
};

/// Names that the run expects, for a format whose header may be missing.
struct HeaderHints {
  Schema trained;
  std::vector<std::string> named_labels;  ///< by the user
  std::vector<std::string> usual_labels;
  std::vector<std::string> sole_columns;  ///< names that a file's only column may have
};

class RowSource {
 public:
  virtual ~RowSource() = default;

  /// An empty function at the end of the file.
  virtual Chunk next() = 0;
  /// About how many of the file's bytes have been read.
  [[nodiscard]] virtual uint64_t bytes_read() const = 0;
  /// Complete once a chunk with a row has been read.
  [[nodiscard]] const FileInfo& info() const { return info_; }

 protected:
  FileInfo info_;
};

/// A source whose first row has been looked at, and that still yields every row.
class PeekedSource final : public RowSource {
 public:
  /// Refuses a file with no rows.
  explicit PeekedSource(RowSource& source);

  Chunk next() override;
  [[nodiscard]] uint64_t bytes_read() const override { return source_.bytes_read(); }

  /// An object. In a format without types, cells that look like numbers or flags are 0.
  [[nodiscard]] const Json& first_row() const { return first_row_; }
  [[nodiscard]] std::string first_place() const { return info_.place(first_number_); }

 private:
  RowSource& source_;
  Chunk first_chunk_;
  Json first_row_;
  int64_t first_number_ = 0;
};

/// The value in a column: null if the row lacks it, and text in a format without types.
Json value_in(const Row& row, const FileInfo& file, size_t column);

/// A row of cells as an object of strings.
Json cells_as_object(const Row& row, const FileInfo& file);

}  // namespace trainhost::rows
