// Posts messages from a thread of its own, so that training never waits for the receiver.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <trainhost/http.hpp>
#include <utility>

namespace trainhost::notify {

struct Message {
  JsonObject body;
  std::function<void()> on_delivery;  ///< on the webhook's thread
};

class Webhook {
 public:
  /// A message gets `timeout` seconds, its repeats included.
  Webhook(Host host, std::string url, double timeout)
      : host_(host), http_(host), url_(std::move(url)), timeout_(timeout) {}
  ~Webhook() { close(); }

  void post(Message message) {
    const std::lock_guard lock(mutex_);
    if (waiting_.size() == max_waiting) waiting_.pop_front();
    waiting_.push_back(std::move(message));
    if (!thread_.joinable()) thread_ = std::thread(&Webhook::run, this);
    changed_.notify_all();
  }

  /// Gives those that wait a moment to start, and drops the rest. Then it sends `last`.
  void close(const std::optional<Message>& last = std::nullopt) {
    {
      const std::lock_guard lock(mutex_);
      closed_at_ = Clock::now();
      changed_.notify_all();
    }
    if (thread_.joinable()) thread_.join();
    if (last) deliver(*last, true);
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  static constexpr size_t max_waiting = 16;
  static constexpr int max_attempts = 3;
  static constexpr Seconds closing_grace{1};

  void run() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return closed_at_ || !waiting_.empty(); });
      if (waiting_.empty() || (closed_at_ && Clock::now() - *closed_at_ > closing_grace)) return;
      const Message message = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      deliver(message, false);
      lock.lock();
    }
  }

  void deliver(const Message& message, bool is_last) {
    try {
      send(message.body);
      is_failing_ = false;
      if (message.on_delivery) message.on_delivery();
    } catch (const std::exception& error) {
      if (!std::exchange(is_failing_, true) || is_last) host_.warn(error.what());
    }
  }

  void send(const JsonObject& body) const {
    HttpRequest request = json_post(url_, body);
    request.flags = TRAINHOST_HTTP_SECRET_PATH;
    const auto deadline = Clock::now() + timeout_;
    for (int attempt = 1;; ++attempt) {
      request.timeout = std::max(Seconds(deadline - Clock::now()).count(), 0.001);
      const HttpResponse response = http_.send(request);
      if (response.ok()) return;
      const Seconds pause(std::max(0.25 * attempt, response->retry_after));
      if (response->is_transient == 0 || attempt == max_attempts ||
          Clock::now() + pause >= deadline) {
        throw Error("a message was not delivered: " + response.summary());
      }
      std::this_thread::sleep_for(pause);
    }
  }

  Host host_;
  Http http_;
  std::string url_;
  Seconds timeout_;
  bool is_failing_ = false;  ///< so that an outage warns once

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> waiting_;
  std::optional<Clock::time_point> closed_at_;
  std::thread thread_;
};

}  // namespace trainhost::notify
