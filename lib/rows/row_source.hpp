// A file of rows, whatever its format, read in chunks that several threads can work on.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost::rows {

/// `row` is an object, and `place` its line or row number, from 1.
using RowVisitor = std::function<void(const Json& row, int64_t place)>;

/// Some rows, not yet parsed. It can be run on any thread, and more than once.
using Chunk = std::function<void(const RowVisitor&)>;

class RowSource {
 public:
  virtual ~RowSource() = default;

  /// An empty function at the end of the file.
  virtual Chunk next() = 0;
  /// The first row's keys in the file's order, once a chunk with a row has been read.
  [[nodiscard]] virtual std::vector<std::string> keys() const = 0;
  /// What a place counts: "line" or "row".
  [[nodiscard]] virtual const char* unit() const = 0;
  /// About how many of the file's bytes are behind us.
  [[nodiscard]] virtual uint64_t bytes_read() const = 0;
};

/// Each line is a row {"text": line}, blank ones too.
std::unique_ptr<RowSource> open_text_lines(const fs::path& path, bool keep_linebreaks);

/// JSON Lines, or one JSON list of objects.
std::unique_ptr<RowSource> open_json_rows(const fs::path& path);

}  // namespace trainhost::rows
