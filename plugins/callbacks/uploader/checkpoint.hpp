// A checkpoint's files on this machine.
#pragma once

#include <string>
#include <vector>

#include "base/manifest.hpp"
#include "lib/http/file.hpp"

namespace trainhost::uploader {

/// Open files stay as they are even if the same step is saved again.
struct OpenCheckpoint {
  Manifest manifest;
  std::string manifest_sha256;  ///< identifies the whole checkpoint
  std::vector<std::pair<std::string, http::OpenFile>>
      files;  ///< in the order of sending: the manifest is last
};

/// Checks every file against the manifest: a damaged checkpoint must not replace a valid one.
OpenCheckpoint open_checkpoint(const fs::path& folder, const std::stop_token& stop);

/// The checkpoints in `output_dir` by step, each with its folder. `on_damage` gets the others'
/// errors.
std::map<int64_t, std::pair<fs::path, Manifest>> list_checkpoints(
    const fs::path& output_dir, const std::function<void(const InputError&)>& on_damage = {});

}  // namespace trainhost::uploader
