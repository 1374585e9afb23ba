#include "lib/rows/table.hpp"

#include <cstring>

#include "base/errors.hpp"

namespace trainhost::rows {

Table::Table(std::vector<Column> columns, Schema schema)
    : columns_(std::move(columns)), schema_(std::move(schema)) {
  const Array& first = columns_.front().array;
  for (const Column& column : columns_) {
    if (column.array.rows() == first.rows()) continue;
    throw input_error("{} has {} rows, but {} has {}. Each needs one for every sample",
                      first.origin, first.rows(), column.array.origin, column.array.rows());
  }
}

void Table::read(std::span<const int64_t> indices, const BatchWriter& batch) {
  for (const int64_t index : indices) {
    if (index < 0 || index >= size()) throw Error(fmt::format("there is no row {}", index));
  }
  std::vector<int64_t> shape;
  for (const auto& [name, array, converted_to] : columns_) {
    shape = array.shape;
    shape[0] = std::ssize(indices);
    const ElementType type = converted_to.value_or(array.type);
    const size_t length = array.row_length();
    const size_t row_bytes = length * type.size();
    auto* out = static_cast<char*>(batch.add(name.c_str(), type.code, type.bits, shape));
    for (const int64_t index : indices) {
      if (type == array.type) {
        std::memcpy(out, array.bytes.data() + index * row_bytes, row_bytes);
      } else if (type == float32) {
        array.copy_to(index * length, std::span(reinterpret_cast<float*>(out), length));
      } else {
        array.copy_to(index * length, std::span(reinterpret_cast<double*>(out), length));
      }
      out += row_bytes;
    }
  }
}

}  // namespace trainhost::rows
