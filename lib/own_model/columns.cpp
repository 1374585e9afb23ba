#include "lib/own_model/columns.hpp"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/errors.hpp"

namespace trainhost {
namespace {

bool is_label_name(std::string_view name) {
  return name == "label" || name == "y" || name == "target" || name == "targets";
}

/// Labels and a mask may be absent from one batch and present in another.
bool is_available(const std::string& column, const Batch& sample) {
  if (column == "attention_mask" && sample.find("input_ids") != nullptr) return true;
  return column == "labels" || sample.find(column) != nullptr;
}

}  // namespace

ColumnMatch::ColumnMatch(std::vector<Argument> arguments, const Batch& sample, const Value& chosen)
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

bool ColumnMatch::reads(std::string_view column) const {
  return std::ranges::find(arguments_, column, &Argument::column) != arguments_.end();
}

std::vector<at::Tensor> ColumnMatch::gather(const Batch& batch) const {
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

void ColumnMatch::report(const Host& host, const Batch& sample) const {
  std::vector<std::string> pairs;
  for (const Argument& argument : arguments_) {
    if (!argument.column.empty()) pairs.push_back(argument.name + "=" + argument.column);
  }
  host.info(fmt::format("calling forward({})", fmt::join(pairs, ", ")));
  for (const NamedTensor& column : sample.columns) {
    if (column.name == "labels" || reads(column.name)) continue;
    host.warn("forward has no argument for the column " + column.name + ", so it is left out");
  }
}

void ColumnMatch::pair_what_is_left(const Batch& sample) {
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

void ColumnMatch::refuse(const std::string& problem, const Batch& sample) const {
  throw input_error(
      "{}: forward takes ({}) and the data has the columns {}. Rename the argument or the column, "
      R"(or pair them in the run file: "model": {{"columns": {{"ARGUMENT": "COLUMN"}}}})",
      problem, fmt::join(std::views::transform(arguments_, &Argument::name), ", "),
      fmt::join(std::views::transform(sample.columns, &NamedTensor::name), ", "));
}

}  // namespace trainhost
