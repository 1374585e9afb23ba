#include "host/loop/history.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

namespace trainhost {
namespace {

constexpr size_t piece = 1 << 18;

}  // namespace

void History::append(const Json& record) {
  recent_ += spilled_bytes_ + recent_.size() == 0 ? "\n    " : ",\n    ";
  recent_ += dump_json(record);
  if (recent_.size() >= piece) spill();
}

/// What cannot be written, as on a full disk, stays in memory.
void History::spill() {
  if (!spill_) {
    std::string name = spill_folder_ / ".history.XXXXXX";
    FileDescriptor file(::mkostemp(name.data(), O_CLOEXEC));
    if (file.get() < 0) return;
    ::unlink(name.c_str());
    spill_ = std::make_shared<FileDescriptor>(std::move(file));
  }
  const ssize_t written =
      ::pwrite(spill_->get(), recent_.data(), recent_.size(), static_cast<off_t>(spilled_bytes_));
  if (written <= 0) return;
  spilled_bytes_ += written;
  recent_.erase(0, written);
}

void History::read(const OutputFile::Sink& sink) const {
  sink("[");
  std::string buffer(std::min(piece, spilled_bytes_), '\0');
  for (size_t done = 0; done < spilled_bytes_;) {
    const ssize_t count = ::pread(spill_->get(), buffer.data(),
                                  std::min(piece, spilled_bytes_ - done), static_cast<off_t>(done));
    if (count <= 0) throw_system_error("read the log history in", spill_folder_);
    sink(std::string_view(buffer).substr(0, count));
    done += count;
  }
  sink(recent_);
  sink("\n  ]");
}

OutputFile History::trainer_state(const Json& state) const {
  std::string head = dump_json(state, 2);
  head.replace(head.rfind('\n'), std::string::npos, ",\n  \"log_history\": ");
  return {"trainer_state.json", [head, copy = *this](const OutputFile::Sink& sink) {
            sink(head);
            copy.read(sink);
            sink("\n}\n");
          }};
}

}  // namespace trainhost
