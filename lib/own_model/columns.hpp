// Which column of the data goes to which argument of a model's forward.
#pragma once

#include <string>
#include <trainhost/torch/model.hpp>
#include <vector>

namespace trainhost {

/// The option by which users pair an argument and a column whose names differ.
inline constexpr trainhost_option columns_option =
    option("columns", TRAINHOST_TYPE_OBJECT, nullptr,
           "The data column for each argument of forward whose name differs: {\"x\": \"inputs\"}");

class ColumnMatch {
 public:
  struct Argument {
    std::string name;
    bool is_optional = false;
    std::string column;  ///< filled in by the match; "" if there is none
  };

  /// An argument takes the column that `chosen` gives it, or else that of its own name; label, y,
  /// target and targets take "labels". If just one argument and one column are left, they pair up.
  ColumnMatch(std::vector<Argument> arguments, const Batch& sample, const Value& chosen);

  [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }
  [[nodiscard]] bool reads(std::string_view column) const;

  /// A tensor for each argument. It is undefined where there is no column, and for the labels of
  /// a batch that has none.
  [[nodiscard]] std::vector<at::Tensor> gather(const Batch& batch) const;

  /// Logs which column each argument gets, and warns of those that none gets.
  void report(const Host& host, const Batch& sample) const;

 private:
  void pair_what_is_left(const Batch& sample);
  [[noreturn]] void refuse(const std::string& problem, const Batch& sample) const;

  std::vector<Argument> arguments_;
};

}  // namespace trainhost
