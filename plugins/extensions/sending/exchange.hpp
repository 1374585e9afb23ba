// The structs of ext/http.h, to and from those of lib/http.
#pragma once

#include <fmt/format.h>
#include <trainhost/ext/http.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>

#include "base/text.hpp"
#include "lib/http/retry.hpp"
#include "lib/http/url.hpp"
#include "lib/tracking/sender.hpp"

namespace trainhost::sending {

inline http::Request read_request(const trainhost_http_request* raw) {
  if (raw == nullptr || !TRAINHOST_HAS(trainhost_http_request, raw, timeout) ||
      raw->url == nullptr || (raw->body == nullptr && raw->body_size > 0)) {
    throw Error("it needs its struct_size, a URL, and a body if it has a body_size");
  }
  if (std::isnan(raw->timeout) || raw->timeout < 0) throw Error("its timeout must be 0 or more");
  if ((raw->flags & ~uint32_t{TRAINHOST_HTTP_SECRET_PATH | TRAINHOST_HTTP_SECRET_HEADERS}) != 0) {
    throw Error("it has a flag that this host does not know");
  }
  http::Request request{.method = raw->method == nullptr ? "GET" : raw->method,
                        .url = raw->url,
                        .has_secret_headers = (raw->flags & TRAINHOST_HTTP_SECRET_HEADERS) != 0,
                        .timeout = Seconds(raw->timeout)};
  if (raw->body_size > 0) request.body.assign(static_cast<const char*>(raw->body), raw->body_size);
  for (const char* const* each = raw->headers; each != nullptr && *each != nullptr; ++each) {
    const std::string_view line = *each;
    const size_t colon = line.find(':');
    // The line is not shown, since it may be a bare token.
    if (colon == std::string_view::npos || line.find(' ') < colon) {
      throw Error(R"(write each header as "Name: value")");
    }
    request.headers.emplace_back(line.substr(0, colon), trim(line.substr(colon + 1)));
  }
  return request;
}

inline void hide_path(const http::Request& request, http::Response& response) {
  const std::optional<http::Url> url = http::parse_url(request.url);
  response.request = fmt::format("{} {}***", request.method,
                                 url ? fmt::format("{}://{}/", url->scheme, url->authority()) : "");
  response.location.clear();
  if (!url) return;
  // A server may quote the path in its error.
  for (const std::string& part : split(url->path + "?" + url->query, "/?&=")) {
    response.secrets.insert(response.secrets.end(), {part, http::unescape(part)});
  }
}

/// Whatever goes wrong, a malformed request included, is in the response.
inline http::Response exchange(
    const trainhost_http_request* raw,
    const std::function<http::Response(const http::Request&)>& send) try {
  const http::Request request = read_request(raw);
  http::Response response = send(request);
  if ((raw->flags & TRAINHOST_HTTP_SECRET_PATH) != 0) hide_path(request, response);
  return response;
} catch (const Error& error) {
  return {
      .failure = http::Failure::local, .error = error.what(), .request = "a request is not sent"};
}

/// What lies behind a trainhost_http_response.
class Answer {
 public:
  /// The plugin owns the result.
  static const trainhost_http_response* hand_over(http::Response response) {
    return &(new Answer(std::move(response)))->raw_;
  }

 private:
  explicit Answer(http::Response response)
      : response_(std::move(response)),
        summary_(response_.describe()),
        raw_{.struct_size = TRAINHOST_HTTP_RESPONSE_STRUCT_SIZE,
             .status = response_.failure == http::Failure::none ? response_.status : 0,
             .body = response_.body.c_str(),
             .body_size = response_.body.size(),
             .summary = summary_.c_str(),
             .retry_after = http::retry_after(response_).value_or(Seconds(0)).count(),
             .is_transient = http::is_transient(response_) ? 1U : 0U,
             .host_data = this,
             .header = header,
             .field = field,
             .release = [](const trainhost_http_response* raw) { delete &of(raw); }} {}

  static Answer& of(const trainhost_http_response* raw) {
    return *static_cast<Answer*>(raw->host_data);
  }

  static const char* header(const trainhost_http_response* raw, const char* name) noexcept try {
    Answer& self = of(raw);
    return self.texts_.emplace_back(self.response_.header(name == nullptr ? "" : name)).c_str();
  } catch (const std::exception&) {
    return "";
  }

  static const char* field(const trainhost_http_response* raw, const char* pointer) noexcept try {
    Answer& self = of(raw);
    if (!self.json_) self.json_ = parse_or_null(self.response_.body);
    const Json value = value_at(*self.json_, pointer == nullptr ? "" : pointer);
    if (value.is_null()) return nullptr;
    return self.texts_.emplace_back(value.is_string() ? value.get<std::string>() : dump_json(value))
        .c_str();
  } catch (const std::exception&) {
    return nullptr;
  }

  http::Response response_;
  std::string summary_;
  std::optional<Json> json_;
  std::deque<std::string> texts_;  ///< those that were handed out
  trainhost_http_response raw_;
};

}  // namespace trainhost::sending
