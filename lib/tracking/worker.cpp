#include "lib/tracking/worker.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <trainhost/plugin.h>

#include <algorithm>
#include <csignal>

namespace trainhost {
namespace {

constexpr Seconds reminder_interval{300};
constexpr Seconds quiet_wait{2};
constexpr Seconds longest_wait_at_exit{2};
constexpr Seconds longest_wait{1e8};  // what a clock's nanoseconds can safely hold

}  // namespace

void Worker::start(Job job, Seconds interval) {
  // A thread inherits its mask. Signals are for the training thread, and a closed socket's SIGPIPE
  // is for nobody.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> guard(&before);
  thread_ = std::thread(&Worker::run, this, std::move(job), std::min(interval, longest_wait));
}

void Worker::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void Worker::run(const Job& job, Seconds interval) {
  http::Backoff backoff;
  std::unique_lock lock(mutex_);
  while (!stop_.stop_requested() && !done_) {
    // Only a round that began after `finish` has seen all the work.
    const bool last_round = finishing_;
    woken_ = false;
    lock.unlock();
    bool more = false;
    std::optional<Seconds> asked;
    std::optional<std::string> failure;
    try {
      more = job();
    } catch (const http::RequestError& error) {
      failure = error.what();
      asked = error.retry_after;
    } catch (const std::exception& error) {
      failure = error.what();
    }
    if (!failure) {
      on_success();
      backoff.reset();
    } else if (!stop_.stop_requested()) {
      on_failure(*failure);
    }
    lock.lock();

    if (failure) {
      // The end of the run shortens our own wait, but never the one that the server asked for.
      const auto failed_at = Clock::now();
      const Seconds wait = backoff.next();
      const Seconds at_least = asked.value_or(Seconds(0));
      changed_.wait_until(lock, stop_token(), failed_at + wait, [&] { return finishing_; });
      changed_.wait_until(lock, stop_token(),
                          failed_at + std::max(at_least, std::min(wait, longest_wait_at_exit)),
                          [] { return false; });
    } else if (!more && last_round) {
      done_ = true;
      changed_.notify_all();
    } else if (!more) {
      changed_.wait_for(lock, stop_token(), interval, [&] { return woken_ || finishing_; });
    }
  }
}

void Worker::on_failure(const std::string& what) {
  const auto now = Clock::now();
  {
    const std::lock_guard lock(mutex_);
    const bool first = std::exchange(last_error_, what).empty();
    if (first) failing_since_ = now;
    // A server that fails every other request would otherwise fill the log.
    if (warned_at_ != Clock::time_point() && now - warned_at_ < reminder_interval) return;
    warned_at_ = now;
  }
  log_(TRAINHOST_LEVEL_WARNING, what + ". Trying again in the background");
}

void Worker::on_success() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(last_error_, "").empty() || warned_at_ < failing_since_) return;
  }
  log_(TRAINHOST_LEVEL_INFO, "sending works again");
}

bool Worker::wait_until_done(Seconds limit, bool limit_counts_failing_only) {
  if (!thread_.joinable()) return done_;
  limit = std::min(limit, longest_wait);
  const auto start = Clock::now();
  const auto is_done = [&] { return done_; };
  std::unique_lock lock(mutex_);
  finishing_ = true;
  changed_.notify_all();
  if (limit_counts_failing_only) {
    while (!changed_.wait_for(lock, Seconds(0.1), is_done)) {
      if (!last_error_.empty() && Clock::now() - failing_since_ >= limit) break;
    }
  } else if (!changed_.wait_for(lock, std::min(limit, quiet_wait), is_done) && limit > quiet_wait) {
    lock.unlock();
    log_(TRAINHOST_LEVEL_INFO,
         fmt::format("waiting up to {:.0f} s for the rest to be sent", limit.count()));
    lock.lock();
    changed_.wait_until(lock, start + limit, is_done);
  }
  lock.unlock();
  stop();
  return done_;
}

void Worker::stop() {
  stop_.request_stop();
  if (thread_.joinable()) thread_.join();
}

std::string Worker::last_error() const {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

}  // namespace trainhost
