#include "plugins/sources/hub/repository_cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <trainhost/cpp/error.hpp>
#include <utility>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "lib/http/url.hpp"

namespace trainhost::hub {
namespace {

bool is_valid_name(const std::string& name) {
  return name.size() <= 96 && name == http::escape(name) && !name.starts_with('.') &&
         name.find("--") == std::string::npos && name.find("..") == std::string::npos;
}

void write_with_folders(const fs::path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  write_file_atomically(path, content);
}

}  // namespace

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

RepositoryCache::RepositoryCache(fs::path root, const std::string& id) : root_(std::move(root)) {
  const std::vector<std::string> names = split(id, "/");
  if (names.empty() || names.size() > 2 || join(names, "/") != id ||
      !std::ranges::all_of(names, is_valid_name)) {
    throw InputError(fmt::format(
        "\"{}\" is neither a path that exists nor a Hub id such as distilbert/distilgpt2",
        without_credentials(id)));
  }
  folder_ = root_ / ("models--" + join(names, "--"));
}

fs::path RepositoryCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepositoryCache::blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path RepositoryCache::lock_file(const std::string& etag) const {
  return root_ / ".locks" / folder_.filename() / (etag + ".lock");
}

std::optional<std::string> RepositoryCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  if (!fs::is_regular_file(ref)) return std::nullopt;
  const std::string commit(trim(read_file(ref)));
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void RepositoryCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_with_folders(folder_ / "refs" / revision, commit);
}

bool RepositoryCache::is_known_absent(const std::string& commit, const std::string& file) const {
  return fs::is_regular_file(folder_ / ".no_exist" / commit / file);
}

void RepositoryCache::set_absent(const std::string& commit, const std::string& file) const {
  // The mark only saves a request, and a shared cache may be read-only.
  const fs::path mark = folder_ / ".no_exist" / commit / file;
  std::error_code ignored;
  fs::create_directories(mark.parent_path(), ignored);
  std::ofstream{mark};
}

void RepositoryCache::link(const std::string& commit, const std::string& file,
                           const std::string& etag) const {
  const fs::path entry = snapshot(commit) / file;
  if (fs::exists(entry)) return;
  fs::create_directories(entry.parent_path());
  fs::remove(entry);  // a link whose blob was deleted
  std::error_code no_links_here;
  fs::create_symlink(blob(etag).lexically_relative(entry.parent_path()), entry, no_links_here);
  if (no_links_here) fs::rename(blob(etag), entry);
}

}  // namespace trainhost::hub
