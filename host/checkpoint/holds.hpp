// The checkpoints that plugins have asked rotation to spare, by folder name. Thread-safe.
#pragma once

#include <filesystem>
#include <mutex>
#include <set>
#include <string>

namespace trainhost {

class Holds {
 public:
  void hold(const std::filesystem::path& folder) {
    const std::lock_guard lock(mutex_);
    names_.insert(folder.filename());
  }

  /// False if it was not held.
  bool release(const std::filesystem::path& folder) {
    const std::lock_guard lock(mutex_);
    return !names_.extract(folder.filename()).empty();
  }

  [[nodiscard]] bool contains(const std::filesystem::path& folder) const {
    const std::lock_guard lock(mutex_);
    return names_.contains(folder.filename());
  }

 private:
  mutable std::mutex mutex_;
  std::multiset<std::string> names_;
};

}  // namespace trainhost
