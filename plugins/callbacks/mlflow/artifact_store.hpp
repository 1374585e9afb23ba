// Where a run's artifacts go: through the server, or into a folder that this machine shares with
// it.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "lib/http/url.hpp"
#include "lib/tracking/sender.hpp"

namespace trainhost::mlflow {

class ArtifactStore {
 public:
  /// `uri` is the run's artifact_uri. Throws NoArtifactStoreError if it cannot be reached.
  ArtifactStore(ApiClient& api, const std::string& server, const std::string& uri,
                const std::string& run_id)
      : api_(&api), url_(served_url(server, uri)) {
    if (url_.empty()) folder_ = shared_folder(uri, run_id);
    if (url_.empty() && folder_.empty()) {
      throw NoArtifactStoreError(fmt::format(
          "the run keeps its artifacts at {}, which the server does not serve. Start the server "
          "with --serve-artifacts and use a new experiment, or use the uploader plugin",
          http::redact(uri)));
    }
    if (http::same_origin(url_, server)) headers_ = api.credentials();
  }

  /// Stores the body or the file of `content`, in place of what the path had.
  void put(const std::string& path, http::Request content) const {
    if (folder_.empty()) {
      content.url = url_ + "/" + http::escape_path(path);
      content.headers = headers_;
      api_->put(std::move(content));
      return;
    }
    fs::create_directories((folder_ / path).parent_path());
    write_file_atomically(folder_ / path, [&](FileWriter& file) {
      file.write(content.body);
      if (!content.file) return;
      content.file->read([&](std::string_view chunk) { file.write(chunk); }, api_->stop_token());
    });
  }

 private:
  /// "" unless the artifacts are behind a web server.
  static std::string served_url(std::string server, const std::string& uri) {
    if (http::parse_url(uri)) return uri;
    constexpr std::string_view proxied = "mlflow-artifacts:";
    if (!uri.starts_with(proxied)) return "";
    std::string path = uri.substr(proxied.size());
    if (path.starts_with("//")) {
      const size_t end = std::min(path.find('/', 2), path.size());
      if (const http::Url ours = *http::parse_url(server); end > 2) {
        server = fmt::format("{}:{}{}", ours.scheme, path.substr(0, end),
                             ours.path == "/" ? "" : ours.path);
      }
      path.erase(0, end);
    }
    return fmt::format("{}/api/2.0/mlflow-artifacts/artifacts{}", server, path);
  }

  /// The server names ROOT/EXPERIMENT/RUN/artifacts. If ROOT is not here, the folder is on its own
  /// disk, and it would never see what we wrote.
  static fs::path shared_folder(const std::string& uri, const std::string& run_id) {
    constexpr std::string_view scheme = "file://";
    fs::path folder =
        fs::path(uri.starts_with(scheme) ? http::unescape(uri.substr(scheme.size())) : uri)
            .lexically_normal();
    const fs::path experiment = folder.parent_path().parent_path();
    const fs::path root = experiment.parent_path();
    std::error_code unreadable;
    const bool is_here = fs::is_directory(root.has_relative_path() ? root : experiment, unreadable);
    return folder.is_absolute() && folder == experiment / run_id / "artifacts" && is_here
               ? folder
               : fs::path();
  }

  ApiClient* api_;
  std::string url_;
  http::Headers headers_;
  fs::path folder_;
};

}  // namespace trainhost::mlflow
