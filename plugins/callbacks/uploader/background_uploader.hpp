#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <trainhost/plugin.hpp>

#include "lib/tracking/worker.hpp"
#include "plugins/callbacks/uploader/checkpoint_queue.hpp"
#include "plugins/callbacks/uploader/remote.hpp"

namespace trainhost::uploader {

/// Uploads queued checkpoints to a store, in the background.
class BackgroundUploader {
 public:
  /// `is_fresh`: the run has no checkpoint yet, so any that the store holds is another run's.
  BackgroundUploader(Host host, const std::string& location, bool is_fresh);
  ~BackgroundUploader() { worker_.stop(); }

  void add(CheckpointQueue::Item item);

  /// Why nothing more will be sent; "" while all is well.
  [[nodiscard]] std::string fatal_error() const;

  /// Waits for what is left and says how it went; throws if something is unsent. If `is_flush`,
  /// `timeout` counts only while the store keeps failing.
  void finish(http::Seconds timeout, bool is_flush);

 private:
  using Clock = std::chrono::steady_clock;

  bool work();
  bool advance();
  bool open(const CheckpointQueue::Item& item);

  Host host_;
  std::string location_;
  bool is_fresh_;
  Worker worker_;
  std::unique_ptr<Store> store_;
  CheckpointQueue queue_;
  std::atomic<Clock::time_point> skip_older_from_ = Clock::time_point::max();
  mutable std::mutex fatal_error_mutex_;
  std::string fatal_error_;

  // The background thread's own, until it has stopped.
  Remote remote_;
  bool has_read_index_ = false;
  uint64_t serial_ = 0;
  std::optional<Upload> upload_;
  int64_t sent_ = 0;
  std::string read_error_;  ///< why the latest checkpoint could not be read, if so
};

}  // namespace trainhost::uploader
