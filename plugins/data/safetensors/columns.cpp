#include "plugins/data/safetensors/columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/safetensors.hpp"
#include "lib/tables/labels.hpp"

namespace trainhost::safetensors {
namespace {

using tables::Array;
using tables::Column;

tables::ElementType element_type(const std::string& dtype) {
  const auto bits = static_cast<uint8_t>(8 * safetensors_element_size(dtype));
  if (dtype == "BOOL") return {kDLBool, bits};
  if (dtype == "BF16") return {kDLBfloat, bits};
  if (dtype.starts_with('F')) return {kDLFloat, bits};
  if (dtype.starts_with('U')) return {kDLUInt, bits};
  return {kDLInt, bits};
}

[[noreturn]] void refuse_id(const std::string& place, double id, int64_t size, const char* key) {
  throw InputError(fmt::format(
      "{}: the id {} is {}. Tokenize the data with the model's own tokenizer", place, id,
      id < 0 || size <= 0 ? "out of range" : fmt::format("past the model's {} of {}", key, size)));
}

/// The ids as int64, each below `size`; where they are labels, also -100.
std::vector<int64_t> read_ids(const Array& array, size_t first, size_t count, int64_t size,
                              const char* key, bool are_labels) {
  std::vector<double> values(count);
  array.copy_to(first, values);
  const auto limit = static_cast<double>(size > 0 ? size : INT32_MAX);
  for (size_t i = 0; i < count; ++i) {
    if (are_labels && values[i] == tables::unlabelled) continue;
    if (values[i] < 0 || values[i] >= limit)
      refuse_id(array.place(first + i), values[i], size, key);
  }
  return {values.begin(), values.end()};
}

/// Checks the ids a row at a time. Labels are also widened to the int64 that a batch must have.
void check_ids(Array& array, int64_t size, const char* key, bool are_labels = false) {
  if (array.type.is_float()) {
    throw InputError(fmt::format("{} holds floats. Save ids as integers", array.origin));
  }
  const bool widens = are_labels && array.type != tables::int64;
  std::vector<int64_t> widened;
  const size_t length = array.row_length();
  for (size_t first = 0; first < array.count(); first += length) {
    const std::vector<int64_t> row = read_ids(array, first, length, size, key, are_labels);
    if (widens) widened.insert(widened.end(), row.begin(), row.end());
  }
  if (!widens) return;
  array.type = tables::int64;
  array.own(std::move(widened));
}

void check_inputs(Column& column, const ModelLimits& limits) {
  Array& array = column.array;
  if (column.name == "input_ids") {
    check_ids(array, limits.vocabulary, "vocab_size");
    if (limits.positions > 0 && array.shape.size() > 1 && array.shape.back() > limits.positions) {
      throw InputError(
          fmt::format("{} has rows of {} tokens, and the model takes at most {}. Truncate them",
                      array.origin, array.shape.back(), limits.positions));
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

/// Here the stored type says what labels are: integers are classes, and floats stay floats.
Array encode_by_type(const Array& labels, tables::Request request, tables::Schema& schema) {
  request.loss = labels.type.is_float() ? "mse" : "cross_entropy";
  return encode_labels(labels, request, schema);
}

}  // namespace

std::unique_ptr<tables::Table> read_table(std::string_view file, const tables::Request& request,
                                          const ModelLimits& limits,
                                          const std::shared_ptr<const void>& owner) {
  std::vector<Column> columns;
  for (StoredTensor& tensor : parse_safetensors(file, request.path)) {
    const std::string origin =
        fmt::format("{}, tensor {}", request.path, tables::quote(tensor.name));
    columns.push_back({std::move(tensor.name),
                       {origin, element_type(tensor.dtype), tensor.shape, tensor.bytes, owner}});
    require_rows(columns.back().array);
  }
  if (columns.empty()) {
    throw InputError(fmt::format("{} holds no tensors. Save the data again", request.path));
  }
  // Writers order tensors by type and size; a batch's order should depend on neither.
  std::ranges::sort(columns, {}, &Column::name);

  const bool has_tokens = std::ranges::count(columns, "input_ids", &Column::name) > 0;
  tables::Schema schema = request.trained;
  for (Column& column : columns) {
    if (column.name != "labels") {
      check_inputs(column, limits);
    } else if (has_tokens && column.array.row_length() > 1 && !column.array.type.is_float()) {
      check_ids(column.array, limits.vocabulary, "vocab_size", true);
    } else {
      column.array = encode_by_type(column.array, request, schema);
    }
  }
  if (!request.classes.empty() && schema.label_names.empty()) {
    throw InputError(fmt::format(
        "data.classes is set, but {} has no class labels in a tensor \"labels\". Leave it out",
        request.path));
  }
  return std::make_unique<tables::Table>(std::move(columns), std::move(schema), request);
}

}  // namespace trainhost::safetensors
