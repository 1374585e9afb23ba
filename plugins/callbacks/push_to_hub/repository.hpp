// A model repository to write to, through the calls that huggingface_hub makes.
#pragma once

#include <algorithm>
#include <map>

#include "base/errors.hpp"
#include "base/json.hpp"
#include "lib/http/digest.hpp"
#include "lib/http/retry.hpp"
#include "lib/http/url.hpp"
#include "lib/hub/account.hpp"

namespace trainhost::hub {

class Repository {
 public:
  /// Checks the token, and finds the owner of a bare name.
  Repository(std::string id, std::string branch, std::string endpoint, std::string token)
      : id_(std::move(id)),
        branch_(std::move(branch)),
        endpoint_(std::move(endpoint)),
        token_(std::move(token)) {
    if (token_.empty())
      throw InputError("there is no token for the Hub. Set HF_TOKEN, or run hf auth login");
    http::check_header_value(token_, "the Hugging Face token");
    const Json user = answer(send("GET", endpoint_ + "/api/whoami-v2", ""));
    if (id_.find('/') == std::string::npos) id_ = user.at("name").get<std::string>() + "/" + id_;
    if (std::ranges::count(id_, '/') != 1 || http::escape_path(id_) != id_ || id_.ends_with('/') ||
        id_.starts_with('/'))
      throw input_error(
          "\"{}\" is no repository's id. Set hub_model_id, with letters, digits and -._", id_);
  }

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] std::string url() const { return http::redact(endpoint_ + "/" + id_); }

  /// One that exists stays as it is.
  void create(bool is_private) {
    const size_t slash = id_.find('/');
    const Json wanted = {{"name", id_.substr(slash + 1)},
                         {"organization", id_.substr(0, slash)},
                         {"type", "model"},
                         {"private", is_private},
                         {"visibility", is_private ? "private" : "public"}};
    const http::Response made = send("POST", endpoint_ + "/api/repos/create", dump_json(wanted));
    // A token may write to a repository and not be allowed to create any.
    if (made.status != 409 && (made.status != 403 || !send("GET", api(""), "").ok())) require(made);
    if (branch_ == "main") return;
    const http::Response branched = send("POST", api("/branch/") + http::escape(branch_), "{}");
    if (branched.status != 409) require(branched);
  }

  /// In one commit, so that a reader finds all of them or none. They are by their paths there.
  void commit(const std::map<std::string, fs::path>& files, const std::string& summary) {
    Json listed = Json::array();
    for (const auto& [name, path] : files) {
      const MappedFile file(path);
      listed.push_back({{"path", name},
                        {"size", file.bytes().size()},
                        {"sample", http::base64(file.bytes().substr(0, 512))}});
    }
    const Json modes = answer(
        send("POST", api("/preupload/") + http::escape(branch_), dump_json({{"files", listed}})));
    std::string lines;
    const auto add = [&](const char* key, const Json& value) {
      lines += dump_json({{"key", key}, {"value", value}}) + "\n";
    };
    add("header", {{"summary", summary}, {"description", ""}});
    for (const Json& mode : modes.at("files")) {
      const std::string name = mode.at("path");
      if (mode.at("uploadMode") == "lfs" && fs::file_size(files.at(name)) > 0) {
        Json object = upload_large(files.at(name));
        object.update({{"path", name}, {"algo", "sha256"}});
        add("lfsFile", object);
      } else {
        add("file", {{"path", name},
                     {"encoding", "base64"},
                     {"content", http::base64(read_file(files.at(name)))}});
      }
    }
    require(send("POST", api("/commit/") + http::escape(branch_), lines, "application/x-ndjson"));
  }

 private:
  static constexpr int attempts = 4;
  static constexpr const char* lfs_type = "application/vnd.git-lfs+json";

  [[nodiscard]] std::string api(const char* action) const {
    return endpoint_ + "/api/models/" + id_ + action;
  }

  http::Response send(const char* method, const std::string& url, std::string body,
                      const char* type = "application/json") {
    http::Request request{
        .method = method, .url = url, .headers = {{"Content-Type", type}}, .body = std::move(body)};
    if (type == std::string_view(lfs_type)) request.headers.emplace_back("Accept", lfs_type);
    if (http::same_origin(url, endpoint_))
      request.headers.emplace_back("Authorization", "Bearer " + token_);
    return http::send_with_retries(client_, request, attempts);
  }

  static void require(const http::Response& response) {
    if (response.ok()) return;
    if (response.status == 401 || response.status == 403)
      throw InputError(response.describe() + ". Use a token that may write to this repository");
    throw Error(response.describe());
  }
  static Json answer(const http::Response& response) {
    require(response);
    return parse_json(response.body, response.request);
  }

  /// Returns the part's etag.
  std::string put(const std::string& url, const http::FileRange& part) {
    const http::Response response =
        http::send_with_retries(client_, {.method = "PUT", .url = url, .file = part}, attempts);
    require(response);
    return response.header("etag");
  }

  /// Through Git LFS, unless the Hub has it already. Returns its oid and size.
  Json upload_large(const fs::path& path) {
    const http::OpenFile file(path);
    Json object = {{"oid", http::hex(http::digest("SHA256", "", file.whole))},
                   {"size", file.whole.size}};
    const Json request = {{"operation", "upload"},
                          {"transfers", Json::array({"basic", "multipart"})},
                          {"objects", Json::array({object})},
                          {"hash_algo", "sha256"},
                          {"ref", {{"name", branch_}}}};
    const Json plan = answer(send("POST", endpoint_ + "/" + id_ + ".git/info/lfs/objects/batch",
                                  dump_json(request), lfs_type))
                          .at("objects")
                          .at(0);
    if (plan.contains("error"))
      throw Error(
          fmt::format("the Hub refuses {}: {:.300}", path.string(), dump_json(plan["error"])));
    const Json actions = plan.value("actions", Json());
    if (actions.is_null()) return object;
    const Json& upload = actions.at("upload");
    const Json header = upload.value("header", Json());
    if (header.contains("chunk_size")) {
      upload_parts(file.whole, object["oid"], header, upload.at("href"));
    } else {
      put(upload.at("href"), file.whole);
    }
    if (actions.contains("verify"))
      require(send("POST", actions["verify"].at("href"), dump_json(object)));
    return object;
  }

  /// `header` has the size of a part, and each one's URL under its number.
  void upload_parts(const http::FileRange& file, const Json& oid, const Json& header,
                    const std::string& completion) {
    const Json& stated = header["chunk_size"];
    const uint64_t size =
        stated.is_string() ? std::stoull(stated.get<std::string>()) : stated.get<uint64_t>();
    std::map<uint64_t, std::string> urls;
    for (const auto& [key, url] : header.items()) {
      if (!key.empty() && key.find_first_not_of("0123456789") == std::string::npos)
        urls[std::stoull(key)] = url;
    }
    if (size == 0 || urls.size() != (file.size + size - 1) / size)
      throw Error("the Hub's plan for " + file.path.string() + " does not fit its size");
    Json parts = Json::array();
    for (const auto& [number, url] : urls) {
      const uint64_t start = parts.size() * size;
      parts.push_back({{"partNumber", parts.size() + 1},
                       {"etag", put(url, file.part(start, std::min(size, file.size - start)))}});
    }
    require(send("POST", completion, dump_json({{"oid", oid}, {"parts", parts}}), lfs_type));
  }

  std::string id_, branch_;
  std::string endpoint_;
  std::string token_;
  http::Client client_;
};

}  // namespace trainhost::hub
