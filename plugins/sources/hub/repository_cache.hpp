// One model's folder in the Hugging Face cache, laid out as huggingface_hub lays it out:
//   models--OWNER--NAME/blobs/ETAG              a file's content
//                       snapshots/COMMIT/FILE   a link to its blob
//                       .no_exist/COMMIT/FILE   says that the commit has no such file
//                       refs/REVISION           holds a commit
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace trainhost::hub {

bool is_hex(std::string_view text, size_t digits);
inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

class RepositoryCache {
 public:
  /// Throws InputError if `id` is not a well-formed Hub id.
  RepositoryCache(fs::path root, const std::string& id);

  [[nodiscard]] const fs::path& root() const { return root_; }
  [[nodiscard]] fs::path snapshot(const std::string& commit) const;
  [[nodiscard]] fs::path blob(const std::string& etag) const;
  [[nodiscard]] fs::path lock_file(const std::string& etag) const;

  /// The commit that a revision had when it was last fetched.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  [[nodiscard]] bool is_known_absent(const std::string& commit, const std::string& file) const;
  void set_absent(const std::string& commit, const std::string& file) const;

  /// Puts a blob into a snapshot.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;

 private:
  fs::path root_;
  fs::path folder_;
};

}  // namespace trainhost::hub
