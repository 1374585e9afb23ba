#pragma once

#include <gmock/gmock.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "lib/rows/table.hpp"

namespace trainhost {

inline std::vector<double> values_of(const rows::Array& array) {
  std::vector<double> values(array.count());
  array.copy_to(0, values);
  return values;
}

/// The values of a column; none if the table lacks it.
inline std::vector<double> column(const std::unique_ptr<rows::Table>& table,
                                  std::string_view name) {
  for (const rows::Column& each : table->columns()) {
    if (each.name == name) return values_of(each.array);
  }
  return {};
}

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view content) { FileWriter(path).write(content); }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { fs::remove(path); }

  const std::string path = fs::temp_directory_path() / ("trainhost-" + random_hex(16));
};

inline auto is_refused_with(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

}  // namespace trainhost
