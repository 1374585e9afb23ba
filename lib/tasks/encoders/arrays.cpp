#include "lib/tasks/encoders/arrays.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/files.hpp"
#include "lib/tasks/common/labels.hpp"
#include "lib/tasks/common/large_values.hpp"

namespace trainhost::tasks {
namespace {

using rows::Column;

/// Each id must be below `size`, or as a label -100. Labels are widened to the int64 of a batch.
void check_ids(Array& array, int64_t size, const char* key, bool are_labels = false) {
  if (array.type.is_float()) {
    throw input_error("{} holds floats. Save ids as integers", array.origin);
  }
  const bool widens = are_labels && array.type != rows::int64;
  std::vector<int64_t> widened;
  const auto limit = static_cast<double>(size > 0 ? size : INT32_MAX);
  std::vector<double> row(array.row_length());
  for (size_t first = 0; first < array.count(); first += row.size()) {
    array.copy_to(first, row);
    const auto bad = std::ranges::find_if(
        row, [&](double id) { return id < 0 ? !are_labels || id != ignored_label : id >= limit; });
    if (bad != row.end()) {
      throw input_error("{}: the id {} is {}. Tokenize the data with the model's own tokenizer",
                        array.place(first + (bad - row.begin())), *bad,
                        *bad < 0 || size <= 0
                            ? "out of range"
                            : fmt::format("past the model's {} of {}", key, size));
    }
    if (widens) widened.insert(widened.end(), row.begin(), row.end());
  }
  if (!widens) return;
  array.type = rows::int64;
  array.own(std::move(widened));
}

void check_inputs(Column& column, const ModelLimits& limits) {
  Array& array = column.array;
  if (column.name == "input_ids") {
    check_ids(array, limits.vocabulary, "vocab_size");
    if (limits.positions > 0 && array.shape.size() > 1 && array.shape.back() > limits.positions) {
      throw input_error("{} has rows of {} tokens, and the model takes at most {}. Truncate them",
                        array.origin, array.shape.back(), limits.positions);
    }
  } else if (column.name == "token_type_ids") {
    check_ids(array, limits.token_types, "type_vocab_size");
  } else if (column.name.ends_with("mask") && array.type.is_float()) {
    // An additive mask holds -inf on purpose.
    require_range(array, -HUGE_VAL, HUGE_VAL, [](double) { return "it is NaN. Correct the mask"; });
  } else {
    require_finite(array);
  }
}

}  // namespace

std::unique_ptr<rows::Table> pair_with_labels(Array inputs, const std::optional<Array>& labels,
                                              const Request& request) {
  require_rows(inputs);
  require_finite(inputs);
  const std::string rows =
      fmt::format("{} rows of shape {}", inputs.rows(), std::span(inputs.shape).subspan(1));
  const bool as_float32 = inputs.type.is_float() || inputs.type.bits == 8;
  std::vector<Column> columns{{"inputs", std::move(inputs)}};
  if (as_float32) columns[0].converted_to = float32;
  Schema schema = request.table_schema();
  if (labels) columns.push_back({"labels", encode_labels(*labels, request, schema)});
  auto table = make_table(std::move(columns), schema, request);
  request.inform(fmt::format("{}: {}, {}", request.path, rows,
                             labels ? fmt::format("{} from {}", describe_labels(schema),
                                                  fs::path(labels->origin).filename().string())
                                    : "no labels"));
  return table;
}

std::unique_ptr<rows::Table> encode_named_arrays(std::vector<Column> columns,
                                                 const Request& request) {
  const ModelLimits& limits = request.limits;
  // Writers order tensors by type and size; a batch's order should depend on neither.
  std::ranges::sort(columns, {}, &Column::name);

  const bool has_tokens = std::ranges::count(columns, "input_ids", &Column::name) > 0;
  Schema schema = request.table_schema();
  for (Column& column : columns) {
    if (column.name != "labels") {
      check_inputs(column, limits);
    } else if (has_tokens && column.array.row_length() > 1 && !column.array.type.is_float()) {
      check_ids(column.array, limits.vocabulary, "vocab_size", true);
    } else {
      // Here the stored type says what labels are: integers are classes, and floats stay floats.
      Request by_type = request;
      by_type.loss = column.array.type.is_float() ? "mse" : "cross_entropy";
      column.array = encode_labels(column.array, by_type, schema);
    }
  }
  if (!request.classes.empty() && schema.label_names.empty()) {
    throw input_error(
        "data.classes is set, but {} has no class labels in a tensor \"labels\". Leave it out",
        request.path);
  }
  return make_table(std::move(columns), std::move(schema), request);
}

}  // namespace trainhost::tasks
