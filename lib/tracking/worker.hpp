// The background thread of every plugin that talks to a network.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "lib/http/retry.hpp"

namespace trainhost {

using http::Seconds;

/// Prints a line at a TRAINHOST_LEVEL, from any thread.
using LogFunction = std::function<void(uint32_t level, const std::string& text)>;

/// Runs a job in the background, repeatedly. If the job throws, it is retried with backoff. That is
/// logged at the first failure, every five minutes, and at the next success.
class Worker {
 public:
  /// Does one piece of work, and says whether another is ready.
  using Job = std::function<bool()>;

  explicit Worker(LogFunction log) : log_(std::move(log)) {}
  ~Worker() { stop(); }

  /// For the job's http::Client: `stop` and the deadlines end its transfers through this.
  [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }

  /// The job runs now, after each `wake`, and when it has been idle for `interval`.
  void start(Job job, Seconds interval = Seconds(3600));
  void wake();

  /// Waits until the job has nothing left, but no longer than `deadline`, and stops. True if all
  /// was done.
  bool finish(Seconds deadline) { return wait_until_done(deadline, false); }
  /// The same for as long as it takes, unless the job keeps failing for `limit`.
  bool drain(Seconds limit) { return wait_until_done(limit, true); }
  void stop();

  /// Why the latest try failed; "" if it did not.
  [[nodiscard]] std::string last_error() const;

 private:
  using Clock = std::chrono::steady_clock;

  void run(const Job& job, Seconds interval);
  void on_failure(const std::string& what);
  void on_success();
  bool wait_until_done(Seconds limit, bool limit_counts_failing_only);

  LogFunction log_;
  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool woken_ = false;
  bool finishing_ = false;
  bool done_ = false;
  std::string last_error_;
  Clock::time_point failing_since_;
  Clock::time_point warned_at_;
  std::thread thread_;
};

}  // namespace trainhost
