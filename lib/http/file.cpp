#include "lib/http/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <trainhost/cpp/error.hpp>

namespace trainhost::http {

void FileRange::read(const std::function<void(std::string_view)>& sink,
                     const std::stop_token& stop) const {
  std::string buffer(std::min<uint64_t>(size, 1 << 20), '\0');
  for (uint64_t done = 0; done < size;) {
    if (stop.stop_requested()) throw Error("cancelled");
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pread(descriptor, buffer.data(), std::min(buffer.size(), size - done), offset + done));
    if (count < 0) throw_system_error("read", path);
    if (count == 0) throw Error(path.string() + " became shorter while it was being read");
    sink(std::string_view(buffer).substr(0, count));
    done += count;
  }
}

OpenFile::OpenFile(const fs::path& path)
    : descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor.get() < 0 || ::fstat(descriptor.get(), &status) != 0) {
    throw_system_error("read", path);
  }
  whole = {descriptor.get(), 0, static_cast<uint64_t>(status.st_size), path};
}

}  // namespace trainhost::http
