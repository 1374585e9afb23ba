// Collects each row's label, as a class's name or as numbers.
#pragma once

#include <string>
#include <vector>

#include "lib/rows/row_source.hpp"
#include "lib/tasks/common/labels.hpp"

namespace trainhost::tasks {

class RowLabels {
 public:
  /// Each row adds a label for each of `columns`, which are positions in the file.
  RowLabels(const Request& request, const rows::FileInfo& file, std::vector<size_t> columns)
      : request_(request), file_(file), columns_(std::move(columns)) {}

  void add_cell(std::string_view text, int64_t row);
  void add_value(const Json& label, int64_t row);

  /// False for a test file whose labels are missing or all empty.
  [[nodiscard]] bool are_present() const;
  /// The "labels" column. Records the task and the classes in `schema`. `numbers` has read the
  /// file's other numbers, which must have the same decimal mark.
  [[nodiscard]] Array encode(rows::NumberReader& numbers, Schema& schema) const;

 private:
  [[nodiscard]] bool are_words() const;
  [[nodiscard]] std::vector<double> parse_numbers(rows::NumberReader& numbers) const;
  void refuse_hidden_header() const;
  [[nodiscard]] rows::Spot spot(size_t index) const;

  const Request& request_;
  const rows::FileInfo& file_;
  std::vector<size_t> columns_;
  std::vector<int64_t> rows_;  ///< of each label
  // One of these two stays empty.
  std::vector<std::string> texts_;
  std::vector<double> values_;
};

/// Refuses a file whose decimal mark is unclear after the numbers read so far.
void require_clear_decimal_mark(const rows::NumberReader& numbers, const rows::FileInfo& file);

}  // namespace trainhost::tasks
