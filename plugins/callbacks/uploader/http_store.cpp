// Any server that stores what is PUT to it.
#include <fmt/format.h>

#include <algorithm>

#include "plugins/callbacks/uploader/store.hpp"
#include "plugins/common/delivery/worker.hpp"
#include "plugins/common/http/url.hpp"

namespace trainhost::uploader {
namespace {

class HttpStore : public Store {
 public:
  HttpStore(std::string url, http::Headers headers, http::Settings settings,
            const http::Cancellation* cancellation)
      : url_(std::move(url)),
        headers_(std::move(headers)),
        client_(std::move(settings), cancellation) {}

  bool read(const std::string& key, const Sink& sink) override {
    // A server that only receives has nothing to give back.
    return send(key, {.sink = [&](const http::Response&, std::string_view bytes) { sink(bytes); }},
                {404, 405, 410, 501});
  }

  void write(const std::string& key, const std::string& bytes) override {
    send(key, {.method = "PUT", .body = bytes});
  }

  bool upload(const std::string& key, const http::FileRange& file, FileProgress&) override {
    return send(key, {.method = "PUT", .file = file});
  }

  void remove(const std::string& key) override { send(key, {.method = "DELETE"}, {404, 410}); }

 private:
  /// False if the status is one of `absent`.
  bool send(const std::string& key, http::Request request, std::initializer_list<int> absent = {}) {
    request.url = url_ + "/" + http::escape_path(key);
    request.headers = headers_;
    const http::Response response = client_.send(request);
    if (response.ok()) return true;
    if (std::ranges::find(absent, response.status) != absent.end()) return false;
    if (response.status == 401 || response.status == 403) {
      throw delivery::Setback(response, ". Check the credentials in the option headers");
    }
    if (response.location.empty()) throw delivery::Setback(response);
    throw delivery::Setback(response,
                            fmt::format(". Redirects are not followed; this one leads to {}",
                                        http::redact(response.location)));
  }

  std::string url_;
  http::Headers headers_;
  http::Client client_;
};

http::Headers headers_for(const std::string& url, Host host) {
  http::Headers headers;
  // They were given for `to`, and must not reach another server that a resume names.
  if (!http::same_origin(url, host.option("to").text_or(url))) return headers;
  for (const Value& header : host.option("headers").items()) {
    const std::string what = fmt::format("headers[{:?}]", header.key());
    if (header.type() != TRAINHOST_TYPE_STRING) throw InputError(what + " must be text");
    http::check_header_value(header.text(), what);
    headers.emplace_back(header.key(), header.text());
  }
  return headers;
}

}  // namespace

std::unique_ptr<Store> open_http_store(const std::string& url, Host host,
                                       const http::Cancellation* cancellation) {
  if (!http::parse_url(url)) {
    throw InputError(http::redact(url) + " is no valid URL. Write a space as %20");
  }
  if (http::redact(url) != url) {
    throw InputError(fmt::format(
        "the URL {} has a user, a password or a query, which would be saved with the run's "
        "settings. Give credentials in the option headers",
        http::redact(url)));
  }
  http::Settings settings{.stall_timeout = http::Seconds(host.option("request_timeout").number())};
  return std::make_unique<HttpStore>(url.substr(0, url.find_last_not_of('/') + 1),
                                     headers_for(url, host), std::move(settings), cancellation);
}

}  // namespace trainhost::uploader
