// A data set whose columns are arrays in memory or in a mapped file.
#pragma once

#include <trainhost/data.hpp>

#include "base/schema.hpp"
#include "lib/rows/array.hpp"

namespace trainhost::rows {

struct Column {
  std::string name;
  Array array;
  /// float32 or float64. Converted as batches are gathered, so the file is never copied.
  std::optional<ElementType> converted_to;
};

class Table final : public Dataset {
 public:
  /// Refuses columns of different lengths.
  Table(std::vector<Column> columns, Schema schema);

  [[nodiscard]] int64_t size() const override { return columns_.front().array.rows(); }
  void read(std::span<const int64_t> indices, const BatchWriter& batch) override;
  [[nodiscard]] std::string describe() const override { return dump_json(schema_.to_json()); }

  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] const Schema& schema() const { return schema_; }

 private:
  std::vector<Column> columns_;
  Schema schema_;
};

}  // namespace trainhost::rows
