#pragma once

#include <atomic>
#include <chrono>

#include "base/files.hpp"

namespace trainhost::http {

using Seconds = std::chrono::duration<double>;

/// Lets one thread end another's transfers and waits at once. It cannot be undone.
class Cancellation {
 public:
  Cancellation();

  void cancel();
  [[nodiscard]] bool cancelled() const { return cancelled_; }
  /// Waits that long; false if it was cancelled first.
  [[nodiscard]] bool sleep(Seconds duration) const;
  /// Becomes readable when cancelled.
  [[nodiscard]] int descriptor() const { return event_.get(); }

 private:
  FileDescriptor event_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace trainhost::http
