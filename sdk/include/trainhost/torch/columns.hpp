// Which column of the data goes to which argument of a model's forward.
#pragma once

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "model.hpp"

namespace trainhost {

/// The option by which users settle what the names do not.
inline constexpr trainhost_option columns_option =
    option("columns", TRAINHOST_TYPE_OBJECT, nullptr,
           "The data column for each argument of forward whose name differs: {\"x\": \"inputs\"}");

class ColumnMatch {
 public:
  struct Argument {
    std::string name;
    bool is_optional = false;
    std::string column = {};  // NOLINT(readability-redundant-member-init): filled in by the match
  };

  /// An argument takes the column that `chosen` gives it, or else that of its own name; label, y,
  /// target and targets take "labels". If just one argument and one column are left, they pair up.
  ColumnMatch(std::vector<Argument> arguments, const Batch& sample, const Value& chosen)
      : arguments_(std::move(arguments)) {
    for (const Value& entry : chosen.items()) {
      const auto argument = std::ranges::find(arguments_, entry.key(), &Argument::name);
      if (argument == arguments_.end() || !is_available(entry.text(), sample)) {
        refuse("model.columns gives \"" + entry.key() + "\" the column " + entry.json(), sample);
      }
      argument->column = entry.text();
    }
    for (Argument& argument : arguments_) {
      const std::string column = is_label_name(argument.name) ? "labels" : argument.name;
      if (!argument.column.empty()) continue;
      if (sample.find(argument.name) != nullptr) {
        argument.column = argument.name;
      } else if (is_available(column, sample) && !reads(column)) {
        argument.column = column;
      }
    }
    pair_what_is_left(sample);
  }

  [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }
  [[nodiscard]] bool reads(std::string_view column) const {
    return std::ranges::find(arguments_, column, &Argument::column) != arguments_.end();
  }

  /// A tensor for each argument. It is undefined where there is no column, and for the labels of
  /// a batch that has none.
  [[nodiscard]] std::vector<at::Tensor> gather(const Batch& batch) const {
    std::vector<at::Tensor> tensors;
    for (const Argument& argument : arguments_) {
      const bool is_missing = batch.find(argument.column) == nullptr;
      if (is_missing && (argument.column.empty() || argument.column == "labels")) {
        tensors.emplace_back();
      } else if (is_missing && argument.column == "attention_mask") {
        tensors.push_back(at::ones_like(batch.at("input_ids")));  // no row is padded
      } else {
        tensors.push_back(batch.at(argument.column));
      }
    }
    return tensors;
  }

  /// Says what goes where, and what goes nowhere.
  void report(const Host& host, const Batch& sample) const {
    std::string text;
    for (const Argument& argument : arguments_) {
      if (argument.column.empty()) continue;
      text += (text.empty() ? "" : ", ") + argument.name + "=" + argument.column;
    }
    host.info("calling forward(" + text + ")");
    for (const NamedTensor& column : sample.columns) {
      if (column.name == "labels" || reads(column.name)) continue;
      host.warn("forward has no argument for the column " + column.name + ", so it is left out");
    }
  }

 private:
  static bool is_label_name(std::string_view name) {
    constexpr std::array<std::string_view, 4> names{"label", "y", "target", "targets"};
    return std::ranges::find(names, name) != names.end();
  }

  /// Labels and a mask may be absent from one batch and present in another.
  static bool is_available(const std::string& column, const Batch& sample) {
    if (column == "attention_mask" && sample.find("input_ids") != nullptr) return true;
    return column == "labels" || sample.find(column) != nullptr;
  }

  void pair_what_is_left(const Batch& sample) {
    std::vector<Argument*> open;
    for (Argument& argument : arguments_) {
      const bool is_first = &argument == &arguments_.front();
      if (argument.column.empty() && (!argument.is_optional || is_first)) open.push_back(&argument);
    }
    std::vector<std::string> spare;
    for (const auto& [name, tensor] : sample.columns) {
      if (name != "labels" && name != "attention_mask" && !reads(name)) spare.push_back(name);
    }
    if (open.size() == 1 && spare.size() == 1) open.front()->column = spare.front();
    for (const Argument* argument : open) {
      if (argument->column.empty() && !argument->is_optional) {
        refuse("no column is known for the argument \"" + argument->name + "\"", sample);
      }
    }
  }

  [[noreturn]] void refuse(const std::string& problem, const Batch& sample) const {
    std::string takes;
    for (const Argument& each : arguments_) takes += (takes.empty() ? "" : ", ") + each.name;
    std::string has;
    for (const NamedTensor& each : sample.columns) has += (has.empty() ? "" : ", ") + each.name;
    throw InputError(problem + ": forward takes (" + takes + ") and the data has the columns " +
                     has + ". Rename the argument or the column, or pair them in the run file: " +
                     R"("model": {"columns": {"ARGUMENT": "COLUMN"}})");
  }

  std::vector<Argument> arguments_;
};

}  // namespace trainhost
