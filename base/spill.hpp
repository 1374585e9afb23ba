// Bytes that stay in memory while they are few, and beyond that move to a file without a name.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/files.hpp"

namespace trainhost {

/// What cannot be written, as on a full disk, stays in memory. A copy keeps the bytes so far, and
/// may be read on another thread while the original grows.
class Spill {
 public:
  /// The file lies in the folder, or in the nearest above it that exists.
  Spill(fs::path folder, size_t most_in_memory)
      : folder_(std::move(folder)), most_in_memory_(most_in_memory) {}

  [[nodiscard]] size_t size() const { return in_file_ + recent_.size(); }
  void append(std::string_view bytes);
  void read(size_t first, std::span<char> out) const;

  struct Whole {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };
  /// All the bytes, mapped if they are in the file.
  [[nodiscard]] Whole finish() &&;

 private:
  void move_to_file();

  fs::path folder_;
  size_t most_in_memory_;
  std::shared_ptr<FileDescriptor> file_;
  size_t in_file_ = 0;
  std::string recent_;
};

}  // namespace trainhost
