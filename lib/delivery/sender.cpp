#include "lib/delivery/sender.hpp"

#include <fcntl.h>

#include <algorithm>

#include "lib/http/url.hpp"

namespace trainhost::delivery {
namespace {

http::Settings with_timeout(http::Settings settings, Seconds timeout) {
  settings.stall_timeout = timeout;
  settings.connect_timeout = std::min(settings.connect_timeout, timeout);
  return settings;
}

}  // namespace

void expect_success(const http::Response& response) {
  if (response.ok()) return;
  if (response.failure != http::Failure::none) throw Setback(response);
  switch (response.status) {
    case 400:
    case 413:
    case 422: throw Refusal(response.describe());
    case 401:
    case 403: throw Setback(response, ". Check the credentials and what they may do");
    default: break;
  }
  if (response.location.empty()) throw Setback(response);
  throw Setback(response, ". It redirects to " + http::redact(response.location) +
                              "; if that is the server, give its address");
}

Json expect_json(const http::Response& response) {
  expect_success(response);
  try {
    if (Json reply = parse_json(response.body, "the answer"); reply.is_object()) return reply;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the message below shows the body
  }
  throw Setback(response, ". That is no answer of this service; check the address");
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

Api::Api(http::Headers credentials, http::Settings settings, const Context& context)
    : credentials_(std::move(credentials)),
      client_(with_timeout(std::move(settings), context.request_timeout), context.cancellation) {}

http::Response Api::get(const std::string& url) {
  return client_.send({.url = url, .headers = credentials_});
}

http::Response Api::post(const std::string& url, const Json& body) {
  http::Request request{
      .method = "POST", .url = url, .headers = credentials_, .body = dump_json(body)};
  request.headers.emplace_back("Content-Type", "application/json");
  return client_.send(request);
}

http::Response Api::put_range(const std::string& url, const http::Headers& headers,
                              const http::FileRange& bytes, int attempts) {
  http::Response response = http::send_with_retries(
      client_, {.method = "PUT", .url = url, .headers = headers, .file = bytes}, attempts);
  expect_success(response);
  return response;
}

void Api::put(const std::string& url, const http::Headers& headers, std::string body) {
  expect_success(
      client_.send({.method = "PUT", .url = url, .headers = headers, .body = std::move(body)}));
}

OpenFile::OpenFile(const fs::path& path) : descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor.get() < 0) throw_system_error("read", path);
  whole = {.descriptor = descriptor.get(), .size = fs::file_size(path)};
}

}  // namespace trainhost::delivery
