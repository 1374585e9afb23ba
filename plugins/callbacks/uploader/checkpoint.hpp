// A checkpoint's files on this machine.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/manifest.hpp"
#include "lib/http/client.hpp"

namespace trainhost::uploader {

struct OpenFile {
  std::string name;
  FileDescriptor descriptor;
  uint64_t size = 0;

  [[nodiscard]] http::FileRange range() const { return {descriptor.get(), 0, size}; }
};

OpenFile open_file(const fs::path& path);

/// Reads in small pieces, so that memory stays flat. `path` is for messages.
void read_pieces(const http::FileRange& file, const fs::path& path,
                 const std::function<void(std::string_view)>& sink);

/// Open files stay as they are even if the same step is saved again.
struct OpenCheckpoint {
  Manifest manifest;
  std::string manifest_sha256;  ///< stands for the whole checkpoint
  std::vector<OpenFile> files;  ///< in the order of sending: the manifest is last
};

/// Checks every file against the manifest: a damaged checkpoint must not displace a sound one.
OpenCheckpoint open_checkpoint(const fs::path& folder, const http::Cancellation& cancellation);

}  // namespace trainhost::uploader
