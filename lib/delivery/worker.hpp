// The background thread of every plugin that talks to a network.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>

#include "lib/http/retry.hpp"

namespace trainhost::delivery {

using http::Seconds;

/// Prints a line at a TRAINHOST_LEVEL, from any thread.
using Report = std::function<void(uint32_t level, const std::string& text)>;

/// A failure that time may mend, with the wait that the server asked for.
class Setback : public std::runtime_error {
 public:
  explicit Setback(const http::Response& response, const std::string& advice = "")
      : std::runtime_error(response.describe() + advice),
        wait(http::retry_after(response)),
        general(http::is_transient(response) || response.status == 401),
        lasting(!response.ok() && !http::is_transient(response)) {}
  std::optional<Seconds> wait;
  bool general;  ///< any other request would have failed as well
  bool lasting;  ///< only a change of settings or rights will mend it
};

/// Runs a job in the background, again and again. If the job throws, it is repeated after a
/// growing wait; the user hears of it once, again every five minutes, and when it is over.
class Worker {
 public:
  /// Does one piece of work, and says whether another is ready.
  using Job = std::function<bool()>;

  explicit Worker(Report report) : report_(std::move(report)) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// For the job's http::Client: `stop` and the deadlines end its transfers through this.
  [[nodiscard]] const http::Cancellation& cancellation() const { return cancellation_; }

  /// The job runs now, after each `wake`, and when it has been idle for `interval`.
  void start(Job job, Seconds interval = Seconds(3600));
  void wake();

  /// Waits until the job has nothing left, but no longer than `deadline`, and stops. True if all
  /// was done.
  bool finish(Seconds deadline);
  /// The same for as long as it takes, unless the job keeps failing for `patience`.
  bool drain(Seconds patience);
  void stop();

  /// Why the latest try failed; "" if it did not.
  [[nodiscard]] std::string trouble() const;

 private:
  using Clock = std::chrono::steady_clock;

  void run(const Job& job, Seconds interval);
  void note_failure(const std::string& what);
  void note_success();
  bool wait_until_done(Seconds limit, bool limit_counts_failing_only);

  Report report_;
  http::Cancellation cancellation_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool finishing_ = false;
  bool stopping_ = false;
  bool done_ = false;
  std::string trouble_;
  Clock::time_point failing_since_;
  Clock::time_point warned_at_;
  std::thread thread_;
};

}  // namespace trainhost::delivery
