#include "lib/tracking/log_file.hpp"

#include <unistd.h>

#include <cerrno>

namespace trainhost {
namespace {

constexpr size_t max_pending_bytes = size_t{4} << 20;
constexpr std::chrono::milliseconds write_interval{500};

}  // namespace

LogFile::LogFile(fs::path path)
    : path_(std::move(path)),
      file_(path_, FileWriter::Mode::append),
      ticker_(write_interval, [this] { try_write_out(); }) {}

LogFile::~LogFile() { try_write_out(); }

void LogFile::append(std::string_view record) {
  std::unique_lock lock(pending_mutex_);
  if (pending_.size() > max_pending_bytes) {
    lock.unlock();
    write_out();
    lock.lock();
  }
  pending_ += record;
  lock.unlock();
  if (failing_) write_out();
}

void LogFile::sync() {
  write_out();
  file_.sync();
}

void LogFile::write_out() {
  const std::lock_guard writing(writing_mutex_);
  const auto drain = [this] {
    while (!writing_.empty()) {
      const ssize_t written = ::write(file_.descriptor(), writing_.data(), writing_.size());
      if (written < 0 && errno == EINTR) continue;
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

void LogFile::try_write_out() noexcept {
  try {
    write_out();
  } catch (const std::exception&) {
    failing_ = true;  // the next append tries again, and can report it
  }
}

}  // namespace trainhost
