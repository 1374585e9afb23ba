#include "base/spill.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

namespace trainhost {

void Spill::append(std::string_view bytes) {
  recent_ += bytes;
  if (recent_.size() < most_in_memory_) return;
  move_to_file();
  if (!recent_.empty()) most_in_memory_ = 2 * recent_.size();  // so it does not fail at each call
}

void Spill::move_to_file() {
  if (!file_) {
    std::error_code unreadable;
    fs::path folder = fs::absolute(folder_, unreadable);
    while (folder.has_relative_path() && !fs::is_directory(folder, unreadable))
      folder = folder.parent_path();
    std::string name = folder / ".trainhost.XXXXXX";
    FileDescriptor file(::mkostemp(name.data(), O_CLOEXEC));
    if (file.get() < 0) return;
    ::unlink(name.c_str());
    file_ = std::make_shared<FileDescriptor>(std::move(file));
  }
  const ssize_t written =
      ::pwrite(file_->get(), recent_.data(), recent_.size(), static_cast<off_t>(in_file_));
  if (written <= 0) return;
  in_file_ += written;
  recent_.erase(0, written);
}

void Spill::read(size_t first, std::span<char> out) const {
  while (first < in_file_ && !out.empty()) {
    const ssize_t count = ::pread(file_->get(), out.data(), std::min(out.size(), in_file_ - first),
                                  static_cast<off_t>(first));
    if (count <= 0) throw_system_error("read a temporary file in", folder_);
    first += count;
    out = out.subspan(count);
  }
  if (!out.empty()) recent_.copy(out.data(), out.size(), first - in_file_);
}

Spill::Whole Spill::finish() && {
  if (in_file_ > 0) move_to_file();
  if (in_file_ > 0 && recent_.empty()) {
    const auto file = std::make_shared<MappedFile>("/proc/self/fd/" + std::to_string(file_->get()));
    return {file->bytes(), file};
  }
  const auto all = std::make_shared<std::string>(std::move(recent_));
  all->insert(0, in_file_, '\0');
  read(0, std::span(*all).first(in_file_));
  return {*all, all};
}

}  // namespace trainhost
