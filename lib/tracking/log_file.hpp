#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "base/files.hpp"

namespace trainhost {

/// An append-only file that costs its writer no system call: a thread writes it out twice a second.
/// A write that fails resumes at the byte where it stopped, so a disk that fills and is
/// cleared leaves no torn record.
class LogFile {
 public:
  explicit LogFile(fs::path path);
  ~LogFile();

  /// Throws while the disk refuses writes. The record is kept even then, up to a few megabytes.
  void append(std::string_view record);
  /// Returns when everything appended is on disk.
  void sync();

 private:
  void flush();
  void try_flush() noexcept;

  fs::path path_;
  FileWriter file_;
  std::mutex pending_mutex_;
  std::string pending_;
  std::mutex writing_mutex_;  // taken first; held during system calls
  std::string writing_;
  std::atomic<bool> failing_ = false;
  std::jthread thread_;
};

}  // namespace trainhost
