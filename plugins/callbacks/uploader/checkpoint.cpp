#include "plugins/callbacks/uploader/checkpoint.hpp"

#include <crc32c/crc32c.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <trainhost/cpp/error.hpp>

#include "plugins/callbacks/uploader/document.hpp"
#include "plugins/common/http/digest.hpp"

namespace trainhost::uploader {

void Fingerprint::add(std::string_view bytes) {
  size += bytes.size();
  crc32c = crc32c::Extend(crc32c, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

Manifest parse_manifest(std::string_view text, const std::string& origin) {
  return read_document(text, origin, [&](const Json& json) {
    Manifest manifest{
        .run_id = json.at("run_id"),
        .global_step = whole_number(json.at("global_step")),
        .keep = json.value("keep", false),
        .sha256 = http::hex(http::Digest(http::Digest::Kind::sha256).add(text).finish())};
    for (const auto& [name, file] : json.at("files").get_ref<const Json::object_t&>()) {
      check_plain_name(name, origin);
      manifest.files[name] = {static_cast<uint64_t>(whole_number(file.at("size"))),
                              static_cast<uint32_t>(whole_number(file.at("crc32c")))};
    }
    return manifest;
  });
}

void check_plain_name(const std::string& name, const std::string& origin) {
  if (!stays_inside_folder(name) || name.find('/') != std::string::npos) {
    throw InputError(fmt::format(
        "{} names {:?}, which lies outside its folder; trainhost did not write it", origin, name));
  }
}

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

  OpenCheckpoint checkpoint{parse_manifest(text, manifest_path.string())};
  for (const auto& [name, expected] : checkpoint.manifest.files) {
    checkpoint.files.push_back(open_file(folder / name));
  }
  for (const OpenFile& file : checkpoint.files) {
    Fingerprint found;
    read_pieces(file.range(), folder / file.name, [&](std::string_view piece) {
      if (cancellation.cancelled()) throw Error("cancelled");
      found.add(piece);
    });
    if (found != checkpoint.manifest.files.at(file.name)) {
      throw Error((folder / file.name).string() + " does not match its checksum");
    }
  }
  checkpoint.files.push_back(std::move(manifest_file));
  return checkpoint;
}

}  // namespace trainhost::uploader
