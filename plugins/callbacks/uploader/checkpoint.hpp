// A checkpoint's files on this machine.
#pragma once

#include <string>
#include <vector>

#include "base/manifest.hpp"
#include "lib/http/digest.hpp"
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
inline OpenCheckpoint open_checkpoint(const fs::path& folder, const std::stop_token& stop) {
  http::OpenFile manifest_file(folder / manifest_name);
  std::string text;
  manifest_file.whole.read([&](std::string_view chunk) { text += chunk; });

  OpenCheckpoint checkpoint{Manifest::parse(text, folder / manifest_name),
                            http::hex(http::digest("SHA256", text))};
  for (const auto& [name, expected] : checkpoint.manifest.files) {
    checkpoint.files.emplace_back(name, folder / name);
  }
  for (const auto& [name, file] : checkpoint.files) {
    Fingerprint found;
    file.whole.read([&](std::string_view chunk) { found.extend(chunk); }, stop);
    if (found != checkpoint.manifest.files.at(name)) {
      throw Error((folder / name).string() + " does not match its checksum");
    }
  }
  checkpoint.files.emplace_back(manifest_name, std::move(manifest_file));
  return checkpoint;
}

/// The checkpoints in `output_dir` by step, each with its folder. `on_damage` gets the others'
/// errors.
inline std::map<int64_t, std::pair<fs::path, Manifest>> list_checkpoints(
    const fs::path& output_dir, const std::function<void(const InputError&)>& on_damage = {}) {
  std::map<int64_t, std::pair<fs::path, Manifest>> found;
  std::error_code missing;
  for (const fs::path& folder : fs::directory_iterator(output_dir, missing)) {
    if (!folder.filename().string().starts_with("checkpoint-")) continue;
    try {
      const Manifest manifest = Manifest::read(folder);
      found[manifest.global_step] = {folder, manifest};
    } catch (const InputError& error) {
      if (on_damage) on_damage(error);
    }
  }
  return found;
}

}  // namespace trainhost::uploader
