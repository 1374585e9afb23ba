// What the plugins that fill a cache before training have in common.
#pragma once

#include <trainhost/ext/console.h>
#include <chrono>
#include <cstdint>
#include <string>
#include <trainhost/plugin.hpp>

#include "base/files.hpp"

namespace trainhost {

/// XDG_CACHE_HOME, or ~/.cache.
fs::path user_cache_folder();
/// cache_dir, or else that.
fs::path cache_folder(const Host& host);

/// Waits until no other process holds the lock file, and holds it while the result lives. Creates
/// the file and its folders.
[[nodiscard]] FileDescriptor wait_for_lock(const fs::path& path, const Host& host);

/// How far a long job has come: a bar on a terminal, and a line now and then in a log.
class ProgressBar {
 public:
  /// The total is in bytes, or 0 if it is not known.
  ProgressBar(Host host, std::string label, uint64_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  Host host_;
  const trainhost_console_ext* console_;
  std::string label_;
  uint64_t total_;
  Clock::time_point drawn_ = Clock::now();  ///< so a job that ends at once shows no bar
  Clock::time_point logged_ = Clock::now();
};

}  // namespace trainhost
