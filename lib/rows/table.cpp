#include "lib/rows/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace trainhost::rows {
namespace {

template <class Element>
void gather_converted(const Array& array, std::span<const int64_t> indices, Element* out) {
  const size_t length = array.row_length();
  for (size_t i = 0; i < indices.size(); ++i) {
    array.copy_to(indices[i] * length, std::span(out + i * length, length));
  }
}

}  // namespace

Column line_column(std::vector<int64_t> lines) {
  Column column{TRAINHOST_LINE_COLUMN, {"the lines", int64, {std::ssize(lines)}}};
  column.array.own(std::move(lines));
  return column;
}

Table::Table(std::vector<Column> columns, Schema schema)
    : columns_(std::move(columns)), schema_(std::move(schema)) {
  const Array& first = columns_.front().array;
  for (const Column& column : columns_) {
    if (column.array.rows() == first.rows()) continue;
    throw InputError(fmt::format("{} has {} rows, but {} has {}. Each needs one for every sample",
                                 first.origin, first.rows(), column.array.origin,
                                 column.array.rows()));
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
    if (converted_to == float32 && array.type != float32) {
      gather_converted(array, indices, batch.add<float>(name.c_str(), shape));
    } else if (converted_to == float64) {
      gather_converted(array, indices, batch.add<double>(name.c_str(), shape));
    } else {
      auto* out =
          static_cast<char*>(batch.add(name.c_str(), array.type.code, array.type.bits, shape));
      const size_t row_bytes = array.row_length() * array.type.size();
      for (size_t i = 0; i < indices.size(); ++i) {
        std::memcpy(out + i * row_bytes, array.bytes.data() + indices[i] * row_bytes, row_bytes);
      }
    }
  }
}

}  // namespace trainhost::rows
