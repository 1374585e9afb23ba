// The thread that writes the status and collects requests, so that training never waits for a file.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <trainhost/plugin.hpp>

#include "lib/control/folder.hpp"

namespace trainhost::control {

class Mailbox {
 public:
  /// Throws if the folder cannot be used.
  Mailbox(Host host, const fs::path& run_folder, Json status)
      : host_(host), folder_(run_folder), status_(std::move(status)) {
    folder_.open();
    folder_.write_status(status_);
    thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
  }

  /// Whether the thread has requests, or would like a newer status. One atomic read.
  [[nodiscard]] bool has_requests() const { return has_requests_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool wants_status() const { return wants_status_.load(std::memory_order_relaxed); }

  void update_status(const Json& changes) {
    const std::lock_guard lock(mutex_);
    status_.update(changes);
    is_status_new_ = true;
    wants_status_ = false;
  }
  [[nodiscard]] std::vector<Request> take_requests() {
    const std::lock_guard lock(mutex_);
    has_requests_ = false;
    return std::exchange(requests_, {});
  }
  void reply(Request request, Json answer) {
    const std::lock_guard lock(mutex_);
    replies_.emplace_back(std::move(request), std::move(answer));
  }

  /// Writes what is left, and turns down the requests that came too late.
  void close() {
    thread_ = {};
    exchange_files(true);
    for (Request& request : take_requests())
      reply(std::move(request), {{"error", "the run ended before it took another step"}});
    exchange_files(false);
  }

 private:
  static constexpr std::chrono::milliseconds tick{250};
  static constexpr int ticks_per_status = 4;
  static constexpr int ticks_per_heartbeat = 40;

  void work(const std::stop_token& stop) {
    std::condition_variable_any alarm;
    std::unique_lock lock(mutex_);
    for (int64_t count = 1;
         !alarm.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); }); ++count) {
      const bool writes_status = is_status_new_ || count % ticks_per_heartbeat == 0;
      if (count % ticks_per_status == 0) wants_status_ = true;
      lock.unlock();
      exchange_files(writes_status);
      lock.lock();
    }
  }

  void exchange_files(bool writes_status) {
    try {
      std::unique_lock lock(mutex_);
      const Json status = writes_status ? status_ : Json();
      if (writes_status) is_status_new_ = false;
      const auto replies = std::exchange(replies_, {});
      lock.unlock();
      for (const auto& [request, answer] : replies) folder_.reply(request, answer);
      if (writes_status) folder_.write_status(status);
      std::vector<Request> requests = folder_.take_requests();
      lock.lock();
      std::ranges::move(requests, std::back_inserter(requests_));
      has_requests_ = !requests_.empty();
    } catch (const std::exception& error) {
      if (!std::exchange(has_warned_, true))
        host_.warn(std::string("trainhost status and control may not work: ") + error.what());
    }
  }

  Host host_;
  Folder folder_;
  std::mutex mutex_;
  Json status_;
  bool is_status_new_ = false;
  std::vector<Request> requests_;
  std::vector<std::pair<Request, Json>> replies_;
  std::atomic<bool> has_requests_ = false, wants_status_ = true;
  bool has_warned_ = false;
  std::jthread thread_;  ///< last, so that it is joined first
};

}  // namespace trainhost::control
