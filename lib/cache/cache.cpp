#include "lib/cache/cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace trainhost {
namespace {

using namespace std::chrono_literals;

bool is_still_at(const FileDescriptor& file, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(file.get(), &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

fs::path user_cache_folder() {
  const std::string chosen = environment("XDG_CACHE_HOME");
  return expand_home(chosen.empty() ? "~/.cache" : chosen);
}

fs::path cache_folder(const Host& host) {
  const Value chosen = host.argument("cache_dir");
  return chosen.is_set() ? fs::path(expand_home(chosen.text())) : user_cache_folder();
}

FileDescriptor wait_for_lock(const fs::path& path, const Host& host) {
  std::error_code reported_by_open;
  fs::create_directories(path.parent_path(), reported_by_open);
  while (true) {
    FileDescriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (reported_by_open) errno = reported_by_open.value();
    if (file.get() < 0) throw_system_error("create", path);
    int result = ::flock(file.get(), LOCK_EX | LOCK_NB);
    if (result != 0 && errno == EWOULDBLOCK) {
      host.info(fmt::format("waiting for the process that holds {}", path.string()));
      result = ::flock(file.get(), LOCK_EX);
    }
    if (result != 0 && errno != EINTR) throw_system_error("lock", path);
    // Python's filelock deletes the file as it lets go, and a lock on a deleted file guards
    // nothing.
    if (result == 0 && is_still_at(file, path)) return file;
  }
}

ProgressBar::ProgressBar(Host host, std::string label, uint64_t total)
    : host_(host),
      console_(host.find_extension<trainhost_console_ext>(TRAINHOST_EXT_CONSOLE)),
      label_(std::move(label)),
      total_(total) {}

ProgressBar::~ProgressBar() {
  if (console_ != nullptr) console_->set_status(host_.raw(), "");
}

void ProgressBar::show(uint64_t done) {
  const Clock::time_point now = Clock::now();
  if (now - drawn_ < 100ms) return;
  drawn_ = now;
  const double share = total_ == 0 ? 0 : std::min(1.0, static_cast<double>(done) / total_);
  const std::string amount = total_ == 0
                                 ? fmt::format("{:.1f} MB", done / 1e6)
                                 : fmt::format("{:3.0f}% of {:.1f} MB", share * 100, total_ / 1e6);
  const int64_t width = console_ == nullptr ? 0 : console_->width(host_.raw());
  if (width > 0) {
    const int64_t cells = std::clamp<int64_t>(width - std::ssize(label_ + amount) - 5, 0, 30);
    const std::string filled(static_cast<size_t>(share * cells), '#');
    const std::string line = fmt::format("{} [{:<{}}] {}", label_, filled, cells, amount);
    console_->set_status(host_.raw(), fmt::format("{:.{}}", line, width - 1).c_str());
  } else if (now - logged_ >= 30s) {
    logged_ = now;
    host_.info(fmt::format("{}: {}", label_, amount));
  }
}

}  // namespace trainhost
