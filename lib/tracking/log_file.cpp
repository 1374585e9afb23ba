#include "lib/tracking/log_file.hpp"

#include <unistd.h>

#include "lib/http/sleep.hpp"

namespace trainhost {
namespace {

constexpr size_t max_pending_bytes = size_t{4} << 20;
constexpr std::chrono::milliseconds write_interval{500};

}  // namespace

LogFile::LogFile(fs::path path)
    : path_(std::move(path)),
      file_(path_, FileWriter::Mode::append),
      thread_([this](const std::stop_token& stop) {
        while (http::sleep_for(write_interval, stop)) try_flush();
      }) {}

LogFile::~LogFile() { try_flush(); }

void LogFile::append(std::string_view record) {
  std::unique_lock lock(pending_mutex_);
  if (pending_.size() > max_pending_bytes) {
    lock.unlock();
    flush();
    lock.lock();
  }
  pending_ += record;
  lock.unlock();
  if (failing_) flush();
}

void LogFile::sync() {
  flush();
  file_.sync();
}

void LogFile::flush() {
  const std::lock_guard writing(writing_mutex_);
  const auto drain = [this] {
    while (!writing_.empty()) {
      const ssize_t written =
          TEMP_FAILURE_RETRY(::write(file_.descriptor(), writing_.data(), writing_.size()));
      failing_ = written < 0;
      if (written < 0) throw_system_error("write", path_);
      writing_.erase(0, written);
    }
  };
  drain();
  {
    const std::lock_guard pending(pending_mutex_);
    writing_.swap(pending_);
  }
  drain();
}

void LogFile::try_flush() noexcept {
  try {
    flush();
  } catch (const std::exception&) {
    failing_ = true;  // the next append tries again, and can report it
  }
}

}  // namespace trainhost
