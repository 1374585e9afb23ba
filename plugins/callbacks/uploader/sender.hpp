#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <trainhost/plugin.hpp>

#include "lib/delivery/worker.hpp"
#include "plugins/callbacks/uploader/outbox.hpp"
#include "plugins/callbacks/uploader/remote.hpp"

namespace trainhost::uploader {

/// Empties an outbox into a store, in the background.
class Sender {
 public:
  /// `is_fresh`: the run has no checkpoint yet, so any that the store holds is another run's.
  Sender(Host host, const std::string& location, bool is_fresh);
  ~Sender() { worker_.stop(); }

  void add(Outbox::Item item);

  /// Why nothing more will be sent; "" while all is well.
  [[nodiscard]] std::string refusal() const;

  /// Waits for what is left and says how it went; throws if something is unsent. If `is_patient`,
  /// `timeout` counts only while the store keeps failing.
  void finish(http::Seconds timeout, bool is_patient);

 private:
  using Clock = std::chrono::steady_clock;

  bool work();
  bool advance();
  bool open(const Outbox::Item& item);

  Host host_;
  std::string location_;
  bool is_fresh_;
  delivery::Worker worker_;
  std::unique_ptr<Store> store_;
  Outbox outbox_;
  std::atomic<Clock::time_point> hurry_from_ = Clock::time_point::max();
  mutable std::mutex refusal_mutex_;
  std::string refusal_;

  // The background thread's own, until it has stopped.
  Remote remote_;
  bool has_surveyed_ = false;
  uint64_t serial_ = 0;
  std::optional<Upload> upload_;
  int64_t sent_ = 0;
  std::string damage_;  ///< why the latest checkpoint could not be read, if so
};

}  // namespace trainhost::uploader
