// One model repository on the Hub, or on a mirror of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/files.hpp"
#include "lib/http/client.hpp"

namespace trainhost::hub {

/// The Hub did not answer, or is failing; the cache may serve instead.
class UnreachableError : public Error {
 public:
  using Error::Error;
};

/// The Hub will not show us the repository. A copy that is cached may still be used.
class AccessDeniedError : public InputError {
 public:
  using InputError::InputError;
};

struct RemoteFile {
  std::string name;
  bool exists = false;
  std::string commit;  ///< a mirror may leave it out for a file that does not exist
  std::string etag;
  std::optional<uint64_t> size;
  std::string url;
};

class Remote {
 public:
  /// With `has_copy`, a rate limit is not waited out, since the cache can serve.
  Remote(Host host, std::string id, std::string token, bool has_copy);

  /// Throws InputError if the repository or the revision is missing, private or gated.
  RemoteFile look_up(const std::string& revision, const std::string& name);

  /// The paths of the files in a folder; nothing if this server lists no folders.
  std::optional<std::vector<std::string>> list(const std::string& commit,
                                               const std::string& folder);

  /// Continues what an earlier attempt left, checks the size and the hash, and then creates `blob`.
  void download(const RemoteFile& file, const fs::path& blob);

 private:
  http::Request request(const char* method, const std::string& url) const;
  http::Response send(const char* method, const std::string& url);
  [[noreturn]] void throw_error(const http::Response& response, const std::string& revision) const;
  http::Response request_rest(const RemoteFile& file, const fs::path& partial);
  void download_rest(const RemoteFile& file, const fs::path& partial);

  Host host_;
  std::string id_;
  std::string token_;
  bool has_copy_;
  std::string endpoint_;
  http::Client client_;
};

}  // namespace trainhost::hub
