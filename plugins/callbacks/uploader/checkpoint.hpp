// A checkpoint's manifest, and its files on this machine.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/common/http/client.hpp"
#include "support/files.hpp"

namespace trainhost::uploader {

inline constexpr const char* manifest_name = "manifest.json";

struct Fingerprint {
  uint64_t size = 0;
  uint32_t crc32c = 0;

  void add(std::string_view bytes);
  bool operator==(const Fingerprint&) const = default;
};

struct Manifest {
  std::string run_id;
  int64_t global_step = 0;
  bool keep = false;
  std::map<std::string, Fingerprint> files;
  std::string sha256;  ///< of its own text, and so of the whole checkpoint
};

/// Throws an InputError that names `origin`; for one, if a name could lead out of its folder.
Manifest parse_manifest(std::string_view text, const std::string& origin);

/// Throws InputError unless `name` is that of one file or folder, with no path.
void check_plain_name(const std::string& name, const std::string& origin);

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
  std::vector<OpenFile> files;  ///< in the order of sending: the manifest is last
};

/// Checks every file against the manifest: a damaged checkpoint must not displace a sound one.
OpenCheckpoint open_checkpoint(const fs::path& folder, const http::Cancellation& cancellation);

}  // namespace trainhost::uploader
