// Found from the program's own place, so that a build or an installed tree can be moved.
#pragma once

#include <filesystem>

namespace trainhost {

inline std::filesystem::path install_prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}
inline std::filesystem::path bundled_plugins_dir() { return install_prefix() / "lib/trainhost"; }
inline std::filesystem::path bundled_examples_dir() {
  return install_prefix() / "share/trainhost/examples";
}

/// For messages: relative to the working directory if it lies below that.
inline std::string short_path(const std::filesystem::path& path) {
  const std::filesystem::path relative = path.lexically_relative(std::filesystem::current_path());
  return relative.empty() || *relative.begin() == ".." ? path.string() : relative.string();
}

}  // namespace trainhost
