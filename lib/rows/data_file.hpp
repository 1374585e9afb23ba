// Mapped data files, which another program may rewrite or truncate while a run reads them.
#pragma once

#include <array>
#include <chrono>
#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <trainhost/data.hpp>
#include <vector>

#include "base/files.hpp"

namespace trainhost {

/// A mapped file that can tell whether it still has the bytes that it was opened with. Read it only
/// under open_watched, where bytes that were cut off read as zeros and do not raise SIGBUS.
class DataFile {
 public:
  explicit DataFile(const fs::path& path);
  DataFile(const DataFile&) = delete;
  DataFile& operator=(const DataFile&) = delete;
  ~DataFile();

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] std::string_view bytes() const { return mapped_.bytes(); }
  void evict(std::string_view part) const { mapped_.evict(part); }

  /// The CRC-32C of the whole file, as it was opened.
  [[nodiscard]] uint32_t checksum() const { return checksum_; }
  /// In seconds and nanoseconds. Unlike the modification time, it cannot be set back.
  [[nodiscard]] std::array<int64_t, 2> change_time() const { return stamp_.changed; }

  /// Throws an InputError that names the file. It costs one fstat, unless the file was touched.
  void require_unchanged();
  /// Frees the file's descriptor. From then on only a truncation is noticed.
  void stop_watching() { descriptor_ = FileDescriptor(); }

 private:
  friend class TruncationTrap;
  using Clock = std::chrono::steady_clock;

  struct Stamp {
    int64_t size = -1;
    std::array<int64_t, 2> changed{};
    bool operator==(const Stamp&) const = default;
  };

  [[nodiscard]] Stamp read_stamp() const;
  [[nodiscard]] uint32_t read_checksum() const;
  [[nodiscard]] bool has_same_bytes();

  fs::path path_;
  MappedFile mapped_;
  FileDescriptor descriptor_;
  Stamp stamp_;
  uint32_t checksum_ = 0;
  std::optional<Clock::time_point> suspect_until_;
  volatile std::sig_atomic_t is_lost_ = 0;
};

/// The files that one data set is made from.
struct DataFiles {
  std::shared_ptr<DataFile> map(const fs::path& path) {
    return all.emplace_back(std::make_shared<DataFile>(path));
  }

  std::vector<std::shared_ptr<DataFile>> all;
};

/// Fails if one of the files changed while `open` read it. Those that the data set still holds are
/// checked again with every batch, before the batch is handed over.
std::unique_ptr<Dataset> open_watched(
    const std::function<std::unique_ptr<Dataset>(DataFiles&)>& open);

}  // namespace trainhost
