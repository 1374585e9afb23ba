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
    names_.insert(name_of(folder));
  }

  /// False if it was not held.
  bool release(const std::filesystem::path& folder) {
    const std::lock_guard lock(mutex_);
    return !names_.extract(name_of(folder)).empty();
  }

  [[nodiscard]] bool contains(const std::filesystem::path& folder) const {
    const std::lock_guard lock(mutex_);
    return names_.contains(name_of(folder));
  }

 private:
  /// The same with or without a final slash or dot.
  static std::string name_of(const std::filesystem::path& folder) {
    return (folder / "").lexically_normal().parent_path().filename();
  }

  mutable std::mutex mutex_;
  std::multiset<std::string> names_;
};

}  // namespace trainhost
