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

}  // namespace trainhost
