#include "lib/tracking/sender.hpp"

#include <algorithm>

#include "lib/http/url.hpp"

namespace trainhost {
namespace {

http::Settings with_timeout(http::Settings settings, Seconds timeout) {
  settings.stall_timeout = timeout;
  settings.connect_timeout = std::min(settings.connect_timeout, timeout);
  return settings;
}

}  // namespace

void expect_success(const http::Response& response) {
  if (response.ok()) return;
  if (response.failure != http::Failure::none) throw http::RequestError(response);
  switch (response.status) {
    case 400:
    case 413:
    case 422: throw RejectedError(response.describe());
    case 401:
    case 403: throw http::RequestError(response, ". Check the credentials and what they may do");
    default: break;
  }
  if (response.location.empty()) throw http::RequestError(response);
  throw http::RequestError(response, ". It redirects to " + http::redact(response.location) +
                                         "; if that is the server, give its address");
}

Json expect_json(const http::Response& response) {
  expect_success(response);
  if (Json reply = parse_or_null(response.body); reply.is_object()) return reply;
  throw http::RequestError(response, ". That is no answer of this service; check the address");
}

Json parse_or_null(std::string_view text) try {
  return parse_json(text, "");
} catch (const InputError&) {
  return nullptr;
}

Json value_at(const Json& reply, const std::string& pointer) {
  const Json::json_pointer place(pointer);
  return reply.contains(place) ? reply.at(place) : Json();
}

std::string text_at(const Json& reply, const std::string& pointer) {
  const Json value = value_at(reply, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string required_text_at(const Json& reply, const std::string& pointer) {
  std::string text = text_at(reply, pointer);
  if (text.empty()) throw Error("the server's answer lacks " + pointer);
  return text;
}

ApiClient::ApiClient(http::Headers credentials, http::Settings settings,
                     const SenderContext& context)
    : credentials_(std::move(credentials)),
      client_(with_timeout(std::move(settings), context.request_timeout), context.stop) {}

http::Response ApiClient::get(const std::string& url) {
  return client_.send({.url = url, .headers = credentials_});
}

http::Response ApiClient::post(const std::string& url, const Json& body) {
  http::Request request{
      .method = "POST", .url = url, .headers = credentials_, .body = dump_json(body)};
  request.headers.emplace_back("Content-Type", "application/json");
  return client_.send(request);
}

http::Response ApiClient::put(http::Request request, int attempts) {
  request.method = "PUT";
  http::Response response = http::send_with_retries(client_, request, attempts);
  expect_success(response);
  return response;
}

}  // namespace trainhost
