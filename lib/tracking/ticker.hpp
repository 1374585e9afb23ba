#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace trainhost {

/// Calls `work`, which must not throw, on a thread of its own at each interval until destroyed.
class Ticker {
 public:
  template <class Work>
  Ticker(std::chrono::milliseconds interval, Work work)
      : thread_([this, interval, work] {
          while (sleep(interval)) work();
        }) {}

  ~Ticker() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  bool sleep(std::chrono::milliseconds interval) {
    std::unique_lock lock(mutex_);
    return !wake_.wait_for(lock, interval, [this] { return stopping_; });
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace trainhost
