#include "plugins/callbacks/uploader/checkpoint.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <trainhost/cpp/error.hpp>

#include "lib/http/digest.hpp"

namespace trainhost::uploader {

OpenFile open_file(const fs::path& path) {
  FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) throw_system_error("read", path);
  return {path.filename().string(), std::move(file), static_cast<uint64_t>(status.st_size)};
}

void read_pieces(const http::FileRange& file, const fs::path& path,
                 const std::function<void(std::string_view)>& sink) {
  std::string buffer(std::min<uint64_t>(file.size, 1 << 20), '\0');
  for (uint64_t done = 0; done < file.size;) {
    const ssize_t count = ::pread(file.descriptor, buffer.data(),
                                  std::min(buffer.size(), file.size - done), file.offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_system_error("read", path);
    if (count == 0) throw Error(path.string() + " became shorter while it was being read");
    sink(std::string_view(buffer).substr(0, count));
    done += count;
  }
}

OpenCheckpoint open_checkpoint(const fs::path& folder, const http::Cancellation& cancellation) {
  const fs::path manifest_path = folder / manifest_name;
  OpenFile manifest_file = open_file(manifest_path);
  std::string text;
  read_pieces(manifest_file.range(), manifest_path, [&](std::string_view piece) { text += piece; });

  OpenCheckpoint checkpoint{Manifest::parse(text, manifest_path.string()),
                            http::hex(http::Digest(http::Digest::Kind::sha256).add(text).finish())};
  for (const auto& [name, expected] : checkpoint.manifest.files) {
    checkpoint.files.push_back(open_file(folder / name));
  }
  for (const OpenFile& file : checkpoint.files) {
    Fingerprint found;
    read_pieces(file.range(), folder / file.name, [&](std::string_view piece) {
      if (cancellation.cancelled()) throw Error("cancelled");
      found.extend(piece);
    });
    if (found != checkpoint.manifest.files.at(file.name)) {
      throw Error((folder / file.name).string() + " does not match its checksum");
    }
  }
  checkpoint.files.push_back(std::move(manifest_file));
  return checkpoint;
}

}  // namespace trainhost::uploader
