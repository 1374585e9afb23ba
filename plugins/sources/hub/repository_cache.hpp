// One model's folder in the Hugging Face cache, laid out as huggingface_hub lays it out:
//   models--OWNER--NAME/blobs/ETAG              a file's content
//                       snapshots/COMMIT/FILE   a link to its blob
//                       .no_exist/COMMIT/FILE   says that the commit has no such file
//                       refs/REVISION           holds a commit
#pragma once

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "lib/http/url.hpp"
#include "lib/hub/account.hpp"
#include "lib/tracking/setting.hpp"

namespace trainhost::hub {

inline bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

inline bool is_valid_name(const std::string& name) {
  return name.size() <= 96 && name == http::escape(name) && !name.starts_with('.') &&
         name.find("--") == std::string::npos && name.find("..") == std::string::npos;
}

inline void write_with_folders(const fs::path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  write_file_atomically(path, content);
}

inline fs::path cache_root(const Host& host) {
  const std::string chosen =
      host.argument("cache_dir")
          .text_or(from_environment({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}).value);
  return fs::absolute(chosen.empty() ? hf_home() / "hub" : fs::path(expand_home(chosen)));
}

inline bool is_offline() {
  return is_on(from_environment({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value);
}

class RepositoryCache {
 public:
  /// Throws InputError if `id` is not a well-formed Hub id.
  RepositoryCache(fs::path root, const std::string& id, const std::string& kind = "models")
      : root_(std::move(root)) {
    const std::vector<std::string> names = split(id, "/");
    if (names.empty() || names.size() > 2 || join(names, "/") != id ||
        !std::ranges::all_of(names, is_valid_name)) {
      throw input_error(
          "\"{}\" is neither a path that exists nor a Hub id such as distilbert/distilgpt2",
          without_credentials(id));
    }
    folder_ = root_ / (kind + "--" + join(names, "--"));
  }

  [[nodiscard]] const fs::path& root() const { return root_; }

  [[nodiscard]] fs::path snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }

  /// Where trainhost keeps the names of a data set's files, for use without the Hub.
  [[nodiscard]] fs::path listing(const std::string& commit) const {
    return folder_ / ".no_exist" / commit / ".trainhost-files-1.json";
  }

  [[nodiscard]] fs::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

  [[nodiscard]] fs::path lock_file(const std::string& etag) const {
    return root_ / ".locks" / folder_.filename() / (etag + ".lock");
  }

  /// The commit that a revision had when it was last fetched.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const {
    if (is_commit(revision)) return revision;
    const fs::path ref = folder_ / "refs" / revision;
    if (!fs::is_regular_file(ref)) return std::nullopt;
    const std::string commit(trim(read_file(ref)));
    return is_commit(commit) ? std::optional(commit) : std::nullopt;
  }

  void set_commit(const std::string& revision, const std::string& commit) const {
    if (commit_of(revision) != commit) write_with_folders(folder_ / "refs" / revision, commit);
  }

  [[nodiscard]] bool is_known_absent(const std::string& commit, const std::string& file) const {
    return fs::is_regular_file(folder_ / ".no_exist" / commit / file);
  }

  void set_absent(const std::string& commit, const std::string& file) const {
    // The mark only saves a request, and a shared cache may be read-only.
    const fs::path mark = folder_ / ".no_exist" / commit / file;
    std::error_code ignored;
    fs::create_directories(mark.parent_path(), ignored);
    std::ofstream{mark};
  }

  /// Puts a blob into a snapshot.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const {
    const fs::path entry = snapshot(commit) / file;
    if (fs::exists(entry)) return;
    fs::create_directories(entry.parent_path());
    fs::remove(entry);  // a link whose blob was deleted
    std::error_code no_links_here;
    fs::create_symlink(blob(etag).lexically_relative(entry.parent_path()), entry, no_links_here);
    if (no_links_here) fs::rename(blob(etag), entry);
  }

 private:
  fs::path root_;
  fs::path folder_;
};

}  // namespace trainhost::hub
