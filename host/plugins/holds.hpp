// The checkpoints that plugins have protected from rotation, by folder name. Thread-safe.
#pragma once

#include <filesystem>
#include <mutex>
#include <set>
#include <string>

namespace trainhost {

/// A folder's name, with or without a final slash or dot.
inline std::string last_part(const std::filesystem::path& folder) {
  return (folder / "").lexically_normal().parent_path().filename();
}

class Holds {
 public:
  void hold(const std::filesystem::path& folder) {
    const std::lock_guard lock(mutex_);
    names_.insert(last_part(folder));
  }

  /// False if it was not held.
  bool release(const std::filesystem::path& folder) {
    const std::lock_guard lock(mutex_);
    return !names_.extract(last_part(folder)).empty();
  }

  [[nodiscard]] bool contains(const std::filesystem::path& folder) const {
    const std::lock_guard lock(mutex_);
    return names_.contains(last_part(folder));
  }

 private:
  mutable std::mutex mutex_;
  std::multiset<std::string> names_;
};

}  // namespace trainhost
