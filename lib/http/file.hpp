// Files to send or hash. They are read with pread, so that several transfers can share one.
#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string_view>

#include "base/files.hpp"

namespace trainhost::http {

struct FileRange {
  int descriptor = -1;
  uint64_t offset = 0;
  uint64_t size = 0;
  fs::path path = "the file to send";  ///< for messages

  [[nodiscard]] FileRange part(uint64_t start, uint64_t length) const {
    return {descriptor, offset + start, length, path};
  }
  /// Reads in chunks, so that memory stays flat. Throws Error if the file is short, or on a stop.
  void read(const std::function<void(std::string_view)>& sink,
            const std::stop_token& stop = {}) const;
};

/// Stays as it is even if its name is given to another file.
struct OpenFile {
  explicit OpenFile(const fs::path& path);
  FileDescriptor descriptor;
  FileRange whole;
};

}  // namespace trainhost::http
