// S3 and the stores that speak its protocol, Google Cloud Storage among them.
#include <algorithm>
#include <pugixml.hpp>
#include <sstream>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/http/digest.hpp"
#include "lib/http/retry.hpp"
#include "lib/http/url.hpp"
#include "plugins/callbacks/uploader/s3_account.hpp"
#include "plugins/callbacks/uploader/store.hpp"

namespace trainhost::uploader {
namespace {

using Query = std::vector<std::pair<std::string, std::string>>;

constexpr uint64_t max_parts = 10'000;

/// Empty if the body is not whole XML.
pugi::xml_document parse_xml(const http::Response& response) {
  pugi::xml_document document;
  if (!document.load_buffer(response.body.data(), response.body.size())) document.reset();
  return document;
}

/// The text of an element below the root, or "".
std::string xml_text(const http::Response& response, const char* name) {
  return parse_xml(response).document_element().child_value(name);
}

std::string error_code(const http::Response& response) { return xml_text(response, "Code"); }

/// Says the code and the message. The rest of S3's answer can repeat the key id and the token.
[[noreturn]] void throw_failure(http::Response response) {
  const std::string code = error_code(response);
  if (!code.empty()) response.body = code + ": " + xml_text(response, "Message");
  while (response.body.ends_with('.')) response.body.pop_back();
  const char* advice = "";
  if (code == "NoSuchBucket") advice = ". Create the bucket";
  if (code == "AccessDenied") advice = ". The key needs to list, get, put and delete objects";
  throw http::RequestError(response, advice);
}

class S3Store : public Store {
 public:
  S3Store(Host host, bool is_google, std::string bucket, std::string prefix,
          const RequestLimits& limits)
      : host_(host),
        is_google_(is_google),
        bucket_(std::move(bucket)),
        prefix_(std::move(prefix)),
        account_(find_s3_account(host, is_google)),
        client_({.stall_timeout = limits.timeout, .ca_bundle = account_.ca_bundle}, limits.stop) {
    // Both throw on a name that no URL can hold.
    bucket_url(account_, bucket_);
    http::escape_path(prefix_);
  }

  bool read(const std::string& key, const Sink& sink) override {
    const http::Response response =
        try_send(prefix_ + key,
                 {.sink = [&](const http::Response&, std::string_view bytes) { sink(bytes); }});
    if (response.status == 404 && error_code(response) != "NoSuchBucket") return false;
    if (!response.ok()) throw_failure(response);
    return true;
  }

  void write(const std::string& key, const std::string& bytes) override {
    send(prefix_ + key, {.method = "PUT", .body = bytes});
  }

  bool upload(const std::string& key, const http::FileRange& file,
              FileProgress& progress) override {
    const std::string object = prefix_ + key;
    if (file.size <= piece_bytes) return send(object, {.method = "PUT", .file = file}).ok();
    if (progress.upload_id.empty()) {
      progress.upload_id = begin_parts(object);
    } else if (progress.sent < file.size) {
      send_part(object, file, progress);
    } else {
      join_parts(object, progress);
      return true;
    }
    return false;
  }

  void remove(const std::string& key) override {
    const std::string object = prefix_ + key;
    const http::Response response = try_send(object, {.method = "DELETE"});
    if (!response.ok() && response.status != 404) throw_failure(response);
    if (key.ends_with(".safetensors")) abort_parts(object);  // no other file is large enough
  }

  // A store checks the key's rights before the content, so a wrong checksum asks without writing.
  void check_writable() override {
    const http::Response response =
        try_send(prefix_ + write_test_key,
                 {.method = "PUT",
                  .headers = {{"Content-MD5", http::base64(http::digest("MD5", ""))}},
                  .body = "{}\n"});
    if (response.ok()) {
      try_send(prefix_ + write_test_key, {.method = "DELETE"});
    } else if (const std::string code = error_code(response);
               code != "BadDigest" && code != "InvalidDigest") {
      throw_failure(response);
    }
  }

 private:
  std::string begin_parts(const std::string& object) {
    const http::Response response = send(object, {.method = "POST"}, {{"uploads", ""}});
    std::string id = xml_text(response, "UploadId");
    if (id.empty()) throw_failure(response);
    return id;
  }

  void send_part(const std::string& object, const http::FileRange& file, FileProgress& progress) {
    const uint64_t size =
        std::min(std::max(piece_bytes, file.size / max_parts + 1), file.size - progress.sent);
    const http::Response response =
        try_send(object, {.method = "PUT", .file = file.part(progress.sent, size)},
                 {{"partNumber", std::to_string(progress.part_tags.size() + 1)},
                  {"uploadId", progress.upload_id}});
    if (response.status == 404) progress = {};  // the store has forgotten the upload
    if (!response.ok()) throw_failure(response);
    progress.part_tags.push_back(response.header("etag"));
    progress.sent += size;
  }

  void join_parts(const std::string& object, FileProgress& progress) {
    pugi::xml_document document;
    pugi::xml_node parts = document.append_child("CompleteMultipartUpload");
    for (size_t number = 0; const std::string& tag : progress.part_tags) {
      pugi::xml_node part = parts.append_child("Part");
      part.append_child("PartNumber").text() = ++number;
      part.append_child("ETag").text() = tag.c_str();
    }
    std::ostringstream body;
    parts.print(body, "", pugi::format_raw);
    const http::Response response = try_send(
        object,
        {.method = "POST", .headers = {{"Content-Type", "application/xml"}}, .body = body.str()},
        {{"uploadId", progress.upload_id}});
    // The status is sent before the work is done, so 200 alone means nothing.
    if (response.ok() && parse_xml(response).child("CompleteMultipartUploadResult")) return;
    // Also when an earlier answer was lost: sending the file again is slow, but never wrong.
    if (response.status == 404 || error_code(response) == "InvalidPart") progress = {};
    throw_failure(response);
  }

  /// The parts of an upload that was cut short are invisible, and billed until they are aborted.
  void abort_parts(const std::string& object) {
    const pugi::xml_document listing =
        parse_xml(try_send("", {}, {{"uploads", ""}, {"prefix", object}}));
    for (const pugi::xml_node upload : listing.document_element().children("Upload")) {
      if (upload.child_value("Key") != object) continue;
      try_send(object, {.method = "DELETE"}, {{"uploadId", upload.child_value("UploadId")}});
    }
  }

  http::Response send(const std::string& object, http::Request request, const Query& query = {}) {
    http::Response response = try_send(object, std::move(request), query);
    if (!response.ok()) throw_failure(response);
    return response;
  }

  http::Response try_send(const std::string& object, http::Request request,
                          const Query& query = {}) {
    add_checksums(request);
    http::Response response = send_signed(object, request, query);
    if (response.ok()) return response;
    std::string region = response.header("x-amz-bucket-region");
    if (region.empty()) region = xml_text(response, "Region");
    if (response.status / 100 <= 4 && !region.empty() && region != account_.region) {
      account_.region = region;
      return send_signed(object, request, query);
    }
    if (response.status == 403 || error_code(response) == "ExpiredToken") {
      // A temporary key may have been renewed in its file.
      try {
        S3Account renewed = find_s3_account(host_, is_google_);
        renewed.region = account_.region;
        account_ = std::move(renewed);
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it may be half written
      }
    }
    return response;
  }

  // Every such store checks Content-MD5, and not all of them check the others.
  void add_checksums(http::Request& request) const {
    const bool has_md5 =
        std::ranges::count(request.headers, "Content-MD5", &http::Headers::value_type::first) > 0;
    if (request.method == "PUT" && !has_md5) {
      const std::string md5 = http::digest(
          "MD5", request.body, request.file.value_or(http::FileRange()), client_.stop_token());
      request.headers.emplace_back("Content-MD5", http::base64(md5));
    }
    request.headers.emplace_back(
        "x-amz-content-sha256",
        request.file ? "UNSIGNED-PAYLOAD" : http::hex(http::digest("SHA256", request.body)));
  }

  http::Response send_signed(const std::string& object, http::Request request, const Query& query) {
    request.url = bucket_url(account_, bucket_) + "/" + http::escape_path(object);
    if (!query.empty()) request.url += "?" + http::query_string(query);
    request.sigv4 = {account_.key_id, account_.secret, account_.region};
    if (!account_.session_token.empty()) {
      request.headers.emplace_back("x-amz-security-token", account_.session_token);
    }
    return client_.send(request);
  }

  Host host_;
  bool is_google_;
  std::string bucket_;
  std::string prefix_;  // "" or ending in a slash
  S3Account account_;
  http::Client client_;
};

}  // namespace

std::unique_ptr<Store> open_s3_store(const std::string& url, Host host,
                                     const RequestLimits& limits) {
  const std::string path = url.substr(url.find("://") + 3);
  const std::string bucket = path.substr(0, path.find('/'));
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '.' || letter == '_';
  };
  if (bucket.size() < 3 || !std::ranges::all_of(bucket, is_allowed)) {
    throw input_error(
        "{} names no bucket. Write {}://BUCKET/FOLDER; another server's address goes in the option "
        "endpoint",
        http::redact(url), url.substr(0, 2));
  }
  if (path.find('=', path.find('?')) != std::string::npos) {
    throw input_error(
        "{} has a query, which would become part of the folder's name. Remove it; a key, a region "
        "and a server each have an option",
        http::redact(url));
  }
  std::string prefix;
  for (const std::string& part : split(path.substr(bucket.size()), "/")) prefix += part + "/";
  return std::make_unique<S3Store>(host, url.starts_with("gs"), bucket, prefix, limits);
}

}  // namespace trainhost::uploader
