// Finds a file's columns by name, in any letter case, and tracks which of them are used.
#pragma once

#include "lib/rows/row_source.hpp"
#include "lib/tasks/common/request.hpp"

namespace trainhost::tasks {

/// Functions return the column's name as the file spells it, or "" if there is none.
class NamedColumns {
 public:
  /// The columns in data.ignore_columns are taken at once.
  NamedColumns(const Request& request, const rows::PeekedSource& source);

  [[nodiscard]] std::string find(const std::string& name) const;
  [[nodiscard]] bool has(const std::string& name) const { return !find(name).empty(); }
  /// The column's value in the first row; null if there is no such column.
  [[nodiscard]] const Json& example(const std::string& name) const;

  /// Marks the column as used, so that it is not found again.
  std::string take(const std::string& name);
  /// The same for a column that `setting` names, and that must be there.
  std::string require(const std::string& name, const char* setting);
  /// label_column, "labels" or "label".
  std::string take_target();
  /// Whether the run expects one label for each row, which test rows may lack.
  [[nodiscard]] bool expects_row_label() const;

  [[nodiscard]] const std::vector<std::string>& remaining() const { return remaining_; }
  /// The remaining columns whose first value is text.
  [[nodiscard]] std::vector<std::string> remaining_texts() const;
  [[nodiscard]] const std::vector<std::string>& ignored() const { return ignored_; }
  /// Refuses a name in data.ignore_columns that a new model's training file lacks.
  void check_ignored() const;

  /// Throws an InputError at the first row.
  [[noreturn]] void refuse(std::string_view cause) const;
  /// All the names, for a message.
  [[nodiscard]] std::string listed() const;

 private:
  [[noreturn]] void refuse_absent(const std::string& name, const char* setting) const;

  const Request& request_;
  const rows::PeekedSource& source_;
  std::vector<std::string> remaining_;
  std::vector<std::string> ignored_;
};

}  // namespace trainhost::tasks
