// A folder, usually on another disk or a network file system.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/wording.hpp"
#include "lib/http/url.hpp"
#include "lib/tracking/spool.hpp"
#include "plugins/callbacks/uploader/store.hpp"

namespace trainhost::uploader {
namespace {

fs::path folder_of(std::string_view location) {
  constexpr std::string_view scheme = "file://";
  const std::string shown = without_credentials(std::string(location));
  if (!location.starts_with(scheme) && shown == location) return fs::absolute(expand_home(shown));
  if (shown != location && !location.starts_with("file:///")) {
    throw input_error(
        "the location {} has a user and a password. Give an http(s):// address, with credentials "
        "in the option headers; or put ./ before a folder of that name",
        shown);
  }
  const std::string_view path = location.substr(scheme.size());
  if (!path.starts_with('/')) {
    throw input_error(
        "{} names a host. Write file:///{} for an absolute path, or {} for a relative one",
        location, path, path);
  }
  return http::unescape(std::string(path));
}

class FolderStore : public Store {
 public:
  explicit FolderStore(fs::path root) : root_(std::move(root)) {}

  bool read(const std::string& key, const Sink& sink) override {
    const fs::path path = root_ / key;
    if (!fs::exists(path)) return false;
    http::OpenFile(path).whole.read(sink);
    return true;
  }

  void write(const std::string& key, const std::string& bytes) override {
    create_folder((root_ / key).parent_path());
    remove_partial_writes(root_ / key);
    write_file_atomically(root_ / key, bytes);
  }

  bool upload(const std::string& key, const http::FileRange& file,
              FileProgress& progress) override {
    const fs::path path = root_ / key;
    const fs::path partial = partial_path(key);
    create_folder(path.parent_path());
    // After a failure the partial file's length is unknown, so it starts again.
    const uint64_t start = std::exchange(progress.sent, 0);
    const uint64_t size = std::min(piece_bytes, file.size - start);
    FileWriter copy(partial, start == 0 ? FileWriter::Mode::replace : FileWriter::Mode::append);
    file.part(start, size).read([&](std::string_view chunk) { copy.write(chunk); });
    copy.finish();
    if (fs::file_size(partial) != start + size) {
      throw Error(partial.string() + " changed while it was being written");
    }
    if (start + size < file.size) {
      progress.sent = start + size;
      return false;
    }
    fs::rename(partial, path);
    sync_directory(path.parent_path());
    return true;
  }

  void remove(const std::string& key) override {
    fs::remove(root_ / key);
    fs::remove(partial_path(key));
    remove_partial_writes(root_ / key);
    // This fails, as it should, while the checkpoint's folder holds anything else.
    if (fs::path(key).has_parent_path()) ::rmdir((root_ / key).parent_path().c_str());
  }

  // In the nearest folder that exists, so that none is created.
  void check_writable() override {
    fs::path folder = root_;
    for (std::error_code ignored;
         !fs::exists(fs::symlink_status(folder, ignored)) && folder.has_relative_path();) {
      folder = folder.parent_path();
    }
    std::string probe = folder / ".trainhost-XXXXXX";
    if (::mkdtemp(probe.data()) != nullptr) {
      ::rmdir(probe.c_str());
      return;
    }
    const int code = errno;
    const std::string cause = fmt::format("cannot write in {}: {}", folder.string(),
                                          std::generic_category().message(code));
    const auto transient = {ENOSPC, EDQUOT, EIO, ESTALE, ETIMEDOUT};
    if (std::ranges::count(transient, code) > 0) throw Error(cause);
    throw InputError(cause + ". Name a folder that you can write to");
  }

 private:
  [[nodiscard]] fs::path partial_path(const std::string& key) const {
    return root_ / (key + ".partial");
  }

  static void create_folder(const fs::path& folder) {
    std::error_code error;
    if (fs::create_directories(folder, error)) sync_directory(folder.parent_path());
    if (error) throw Error(fmt::format("cannot create {}: {}", folder.string(), error.message()));
  }

  fs::path root_;
};

}  // namespace

std::unique_ptr<Store> open_folder_store(const std::string& location, Host host) {
  const fs::path folder = folder_of(location);
  const auto resolved = [](const fs::path& path) {
    std::error_code ignored;  // an unreachable folder is reported when it is used
    return fs::weakly_canonical(path, ignored) / "";
  };
  if (resolved(folder) == resolved(host.argument("output_dir").text())) {
    throw InputError(location + " is output_dir itself. Name another folder");
  }
  return std::make_unique<FolderStore>(folder);
}

}  // namespace trainhost::uploader
