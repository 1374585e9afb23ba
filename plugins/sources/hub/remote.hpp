// One repository on the Hub, or on a mirror of it.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <trainhost/plugin.hpp>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "lib/cache/cache.hpp"
#include "lib/http/client.hpp"
#include "lib/http/digest.hpp"
#include "lib/http/retry.hpp"
#include "lib/http/url.hpp"
#include "plugins/sources/hub/repository_cache.hpp"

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

inline constexpr int max_redirects = 10;
inline constexpr int look_up_attempts = 3;
inline constexpr int attempts_without_progress = 5;

inline std::optional<uint64_t> whole_number(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

inline http::Settings client_settings() {
  http::Settings settings;
  if (const auto seconds = whole_number(environment("HF_HUB_DOWNLOAD_TIMEOUT"))) {
    settings.stall_timeout = http::Seconds(std::clamp<uint64_t>(*seconds, 1, 3600));
  }
  return settings;
}

inline bool is_redirect(const http::Response& response) {
  return response.failure == http::Failure::none && response.status / 100 == 3 &&
         !response.location.empty();
}

/// The etag names a file in the cache, so it must be a plain name.
inline std::string etag_of(const http::Response& response) {
  std::string etag = response.header("x-linked-etag");
  if (etag.empty()) etag = response.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag.size() <= 200 && etag == http::escape(etag) && stays_inside_folder(etag) ? etag : "";
}

/// The Hub's etag is the SHA-256 of a large file, and Git's hash of a small one.
inline bool is_intact(const RemoteFile& file, const fs::path& path) {
  const http::OpenFile content(path);
  const uint64_t size = content.whole.size;
  if (size != file.size.value_or(size)) return false;
  const auto hashes_to_etag = [&](const char* algorithm, std::string_view prefix) {
    return http::hex(http::digest(algorithm, prefix, content.whole)) == file.etag;
  };
  if (is_hex(file.etag, 64)) return hashes_to_etag("SHA256", "");
  if (!is_hex(file.etag, 40)) return true;
  return hashes_to_etag("SHA1", fmt::format("blob {}", size) + '\0') ||
         hashes_to_etag("SHA1", "");  // some mirrors hash the content alone
}

inline uint64_t size_so_far(const fs::path& partial) {
  return fs::exists(partial) ? fs::file_size(partial) : 0;
}

class Remote {
 public:
  /// With `has_copy`, a rate limit is not waited out, since the cache can serve.
  Remote(Host host, std::string id, std::string token, bool has_copy, bool is_dataset = false)
      : host_(host),
        id_(std::move(id)),
        token_(std::move(token)),
        has_copy_(has_copy),
        is_dataset_(is_dataset),
        endpoint_(configured_endpoint()),
        client_(client_settings()) {
    http::check_header_value(token_, "the Hugging Face token");
  }

  /// Throws InputError if the repository or the revision is missing, private or gated.
  RemoteFile look_up(const std::string& revision, const std::string& name) {
    RemoteFile file{
        .name = name,
        .url = fmt::format("{}/{}{}/resolve/{}/{}", endpoint_, is_dataset_ ? "datasets/" : "", id_,
                           http::escape(revision), http::escape_path(name))};
    http::Response response;
    // A renamed repository redirects. So does a large file, to a CDN, but with its size and hash
    // attached.
    for (int hop = 0; hop < max_redirects; ++hop) {
      response = send("HEAD", file.url);
      if (is_commit(response.header("x-repo-commit")))
        file.commit = response.header("x-repo-commit");
      if (!is_redirect(response) || !response.header("x-linked-size").empty()) break;
      file.url = response.location;
    }
    const std::string code = response.header("x-error-code");
    if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return file;
    if (!response.ok() && !is_redirect(response)) throw_error(response, revision);
    file.exists = true;
    file.etag = etag_of(response);
    file.size = whole_number(response.header("x-linked-size"));
    if (!file.size && response.ok()) file.size = whole_number(response.header("content-length"));
    if (file.commit.empty() || file.etag.empty()) {
      throw Error(
          fmt::format("{} came back without the Hub's commit and etag headers. Check "
                      "HF_ENDPOINT and any proxy",
                      response.request));
    }
    return file;
  }

  /// The paths of the files in a folder; nothing if this server lists no folders.
  std::optional<std::vector<std::string>> list(const std::string& commit,
                                               const std::string& folder) {
    http::Response response =
        send("GET", fmt::format("{}/api/models/{}/tree/{}/{}", endpoint_, id_, commit, folder));
    for (int hop = 1; is_redirect(response) && hop < max_redirects; ++hop) {
      response = send("GET", response.location);
    }
    if (http::is_transient(response)) throw UnreachableError(response.describe());
    std::vector<std::string> paths;
    if (response.header("x-error-code") == "EntryNotFound") return paths;
    if (!response.ok() || !Json::accept(response.body)) return std::nullopt;
    const Json entries = parse_json(response.body, response.request);
    if (!entries.is_array()) return std::nullopt;
    for (const Json& entry : entries) {
      if (entry.contains("path") && entry["path"].is_string()) paths.push_back(entry["path"]);
    }
    return paths;
  }

  /// A data set's latest commit, and the paths of all its files.
  std::pair<std::string, std::vector<std::string>> describe_dataset() {
    http::Response response =
        send("GET", fmt::format("{}/api/datasets/{}/revision/main", endpoint_, id_));
    for (int hop = 1; is_redirect(response) && hop < max_redirects; ++hop)
      response = send("GET", response.location);
    if (!response.ok()) throw_error(response, "main");
    try {
      const Json info = parse_json(response.body, response.request);
      std::vector<std::string> paths;
      for (const Json& file : info.at("siblings")) paths.push_back(file.at("rfilename"));
      if (is_commit(info.at("sha").get<std::string>())) return {info["sha"], paths};
    } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): reported below
    }
    throw Error(response.request + " did not describe a data set. Check HF_ENDPOINT and any proxy");
  }

  /// Puts the file into the commit's snapshot, or notes that there is none.
  void store(const RemoteFile& file, const std::string& commit, const RepositoryCache& cache) {
    const auto is_there = [&] { return fs::exists(cache.snapshot(commit) / file.name); };
    if (!file.exists && !file.commit.empty()) cache.set_absent(commit, file.name);
    if (!file.exists || is_there()) return;
    const FileDescriptor lock = wait_for_lock(cache.lock_file(file.etag), host_);
    if (!is_there() && !fs::exists(cache.blob(file.etag))) download(file, cache.blob(file.etag));
    cache.link(commit, file.name, file.etag);
  }

 private:
  /// Continues what an earlier attempt left, checks the size and the hash, and then creates `blob`.
  void download(const RemoteFile& file, const fs::path& blob) {
    const fs::path partial = blob.string() + ".incomplete";
    fs::create_directories(blob.parent_path());
    if (file.size.value_or(0) >= 1'000'000) {
      host_.info(fmt::format("downloading {} of {} ({:.1f} MB)", file.name, id_, *file.size / 1e6));
    }
    // What an earlier attempt left may be damaged, so a wrong hash gets one fresh start.
    for (int attempt = 0; attempt < 2; ++attempt) {
      download_rest(file, partial);
      if (is_intact(file, partial)) {
        fs::rename(partial, blob);
        return;
      }
      fs::remove(partial);
    }
    throw Error(
        fmt::format("{} of {} arrived twice with the wrong size or hash. Check HF_ENDPOINT "
                    "and any proxy",
                    file.name, id_));
  }

  http::Request request(const char* method, const std::string& url) const {
    http::Request request{
        .method = method, .url = url, .headers = {{"Accept-Encoding", "identity"}}};
    if (!token_.empty() && http::same_origin(url, endpoint_)) {
      request.headers.emplace_back("Authorization", "Bearer " + token_);
    }
    return request;
  }

  http::Response send(const char* method, const std::string& url) {
    const auto may_retry = [this](const http::Response& response) {
      const std::optional<http::Seconds> wait = http::retry_after(response);
      if (wait && !has_copy_) {
        host_.warn(fmt::format("{}; waiting {:.0f} s, as the Hub asks", response.describe(),
                               wait->count()));
      }
      return !wait || !has_copy_;
    };
    return http::send_with_retries(client_, request(method, url), look_up_attempts, may_retry);
  }

  [[noreturn]] void throw_error(const http::Response& response, const std::string& revision) const {
    const std::string code = response.header("x-error-code");
    const char* kind = is_dataset_ ? "data set" : "model";
    const char* token_advice =
        token_.empty() ? "set HF_TOKEN" : "check that your token may read it";
    if (code == "RevisionNotFound") {
      throw input_error("{} has no revision \"{}\". Check model_revision", id_, revision);
    }
    if (code == "GatedRepo") {
      throw AccessDeniedError(fmt::format("{} is gated. Ask for access at {}, and {}", id_,
                                          http::redact(endpoint_ + "/" + id_), token_advice));
    }
    if (response.status == 401 || response.status == 403 || response.status == 404) {
      throw AccessDeniedError(
          fmt::format("\"{}\" is neither a path that exists nor a {} that the Hub lets us read "
                      "({}). Check the spelling; for a private {}, {}",
                      id_, kind, response.describe(), kind, token_advice));
    }
    if (response.failure == http::Failure::certificate) {
      throw Error(response.describe() + ". Name your network's certificates in SSL_CERT_FILE");
    }
    if (http::is_transient(response)) throw UnreachableError(response.describe());
    throw Error(response.describe() + ". Check HF_ENDPOINT and any proxy");
  }

  http::Response request_rest(const RemoteFile& file, const fs::path& partial) {
    uint64_t size = size_so_far(partial);
    ProgressBar bar(host_, file.name, file.size.value_or(0));
    std::optional<FileWriter> writer;
    const auto sink = [&](const http::Response& response, std::string_view bytes) {
      if (!writer) {
        // A server that ignores Range sends the whole file again.
        if (response.status != 206) size = 0;
        writer.emplace(partial, size > 0 ? FileWriter::Mode::append : FileWriter::Mode::replace);
      }
      size += bytes.size();
      if (size > file.size.value_or(size)) {
        fs::remove(partial);
        throw Error(fmt::format("{} is longer than the Hub said. Check HF_ENDPOINT and any proxy",
                                file.name));
      }
      writer->write(bytes);
      bar.show(size);
    };
    http::Response response;
    for (int hop = 0; hop == 0 || (is_redirect(response) && hop < max_redirects); ++hop) {
      http::Request get = request("GET", hop == 0 ? file.url : response.location);
      if (size > 0) get.headers.emplace_back("Range", fmt::format("bytes={}-", size));
      get.sink = sink;
      response = client_.send(get);
    }
    return response;
  }

  void download_rest(const RemoteFile& file, const fs::path& partial) {
    http::Backoff backoff;
    for (int failures = 0; !file.size || size_so_far(partial) < *file.size;) {
      const uint64_t before = size_so_far(partial);
      const http::Response response = request_rest(file, partial);
      if (response.ok() || response.status == 416) break;  // 416: nothing follows what we have
      if (size_so_far(partial) > before) {
        failures = 0;
        backoff.reset();
      }
      if (!http::is_transient(response) || ++failures == attempts_without_progress) {
        throw Error(fmt::format("cannot download {}: {}. Run again to go on from here", file.name,
                                response.describe()));
      }
      host_.warn(response.describe() + "; trying again");
      http::sleep_for(backoff.next(http::retry_after(response)));
    }
    FileWriter(partial, FileWriter::Mode::append).finish();
  }

  Host host_;
  std::string id_;
  std::string token_;
  bool has_copy_, is_dataset_;
  std::string endpoint_;
  http::Client client_;
};

}  // namespace trainhost::hub
