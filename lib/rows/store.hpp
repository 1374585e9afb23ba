// Converted rows, column by column: in memory, or mapped from a folder that later runs reuse.
//
// The folder holds manifest.json and, for column N, N.values (all its rows, end to end) and N.ends
// (a uint64 for each row: the offset at which it ends).
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "base/manifest.hpp"
#include "lib/rows/data_file.hpp"

namespace trainhost::rows {

/// Some rows of one column.
struct ColumnPart {
  std::string values;
  std::vector<uint64_t> ends;

  template <class Element>
  void add_row(std::span<const Element> row) {
    values.append(reinterpret_cast<const char*>(row.data()), row.size_bytes());
    ends.push_back(values.size());
  }
};

/// Keeps the resident part of a mapped file small, however much of it is read at random.
class PageBudget {
 public:
  /// Counts one read; true when it is time to evict.
  bool is_spent_after(size_t bytes);

 private:
  size_t spent_ = 0;
};

class Store {
 public:
  /// Nothing if the folder is missing or damaged, or was made for another `key`.
  static std::unique_ptr<Store> open(const fs::path& folder, const Json& key);

  [[nodiscard]] int64_t rows() const;
  /// What the converter learned about the file as a whole.
  [[nodiscard]] const Json& facts() const { return facts_; }
  /// None if it is in memory.
  [[nodiscard]] const std::vector<std::shared_ptr<DataFile>>& files() const { return files_; }

  /// The values of `count` rows of a column.
  template <class Element>
  [[nodiscard]] std::span<const Element> get(size_t column, int64_t row, int64_t count = 1) {
    const std::string_view bytes = raw(column, row, count);
    return {reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }

 private:
  friend class StoreWriter;

  std::string_view raw(size_t column, int64_t row, int64_t count);

  Json facts_;
  std::vector<std::string_view> streams_;  ///< values and ends, in turn
  std::vector<std::shared_ptr<DataFile>> files_;
  std::vector<std::string> memory_;
  PageBudget budget_;
};

class StoreWriter {
 public:
  /// Into an empty folder, or with none into memory.
  StoreWriter(size_t columns, std::optional<fs::path> folder);

  void append(size_t column, ColumnPart part);
  /// The manifest comes last, so a folder that has one is whole.
  std::unique_ptr<Store> finish(const Json& key, Json facts);

 private:
  struct Stream {
    std::optional<FileWriter> file;
    std::string memory;
    Fingerprint written;

    void write(std::string_view bytes);
  };

  std::optional<fs::path> folder_;
  std::vector<Stream> streams_;
};

/// Makes a store in the given folder, or with none in memory, and gives it this key.
using BuildStore =
    std::function<std::unique_ptr<Store>(const std::optional<fs::path>& folder, const Json& key)>;

/// The store of `data` under `settings`: the cached one if the file has not changed since, or else
/// a new one, which takes its place.
std::unique_ptr<Store> cached_store(const Host& host, const DataFile& data, const Json& settings,
                                    const BuildStore& build);

}  // namespace trainhost::rows
