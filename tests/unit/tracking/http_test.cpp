#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>
#include <trainhost/cpp/error.hpp>

#include "base/wording.hpp"
#include "lib/http/digest.hpp"
#include "lib/http/retry.hpp"
#include "lib/http/url.hpp"

namespace trainhost::http {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

/// A port on loopback that takes connections, and is silent unless told to answer.
class Listener {
 public:
  Listener() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    ::setenv("no_proxy", "127.0.0.1", 1);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_.get(), generic, size) != 0 || ::listen(socket_.get(), 4) != 0 ||
        ::getsockname(socket_.get(), generic, &size) != 0) {
      throw_system_error("listen on", "loopback");
    }
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  }

  /// Reads one request up to `end`, sends `reply` and hangs up. The future is the request.
  std::future<std::string> answer(std::string reply, std::string end = "\r\n\r\n") {
    return std::async(std::launch::async, [this, reply = std::move(reply), end = std::move(end)] {
      const FileDescriptor peer(::accept(socket_.get(), nullptr, nullptr));
      std::string request;
      std::array<char, 4096> buffer{};
      for (ssize_t got = 1; got > 0 && !request.ends_with(end);) {
        got = ::read(peer.get(), buffer.data(), buffer.size());
        request.append(buffer.data(), std::max<ssize_t>(got, 0));
      }
      ::send(peer.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
      return request;
    });
  }

  std::string url;

 private:
  FileDescriptor socket_;
};

TEST(Http, StreamsAFileRangeUpAndTheAnswerDown) {
  const FileDescriptor file(::memfd_create("source", 0));
  ASSERT_EQ(::write(file.get(), "0123456789", 10), 10);
  Listener server;
  auto request =
      server.answer("HTTP/1.1 200 OK\r\nETag: \"x\"\r\nContent-Length: 2\r\n\r\nhi", "3456");
  std::string received;
  const Response response =
      Client().send({.method = "PUT",
                     .url = server.url + "/a%20b",
                     .file = FileRange{file.get(), 3, 4},
                     .sink = [&](const Response&, std::string_view bytes) { received += bytes; }});
  EXPECT_TRUE(response.ok()) << response.describe();
  EXPECT_EQ(response.header("etag"), "\"x\"");
  EXPECT_EQ(received, "hi");
  EXPECT_THAT(request.get(), EndsWith("Content-Length: 4\r\n\r\n3456"));
}

TEST(Http, AFileThatEndsEarlyIsALocalFailure) {
  const FileDescriptor file(::memfd_create("source", 0));
  const Listener server;
  const Response response =
      Client().send({.method = "PUT", .url = server.url, .file = FileRange{file.get(), 0, 4}});
  EXPECT_EQ(response.failure, Failure::local);
  EXPECT_THAT(response.describe(), HasSubstr("became shorter"));
}

TEST(Http, LeavesRedirectsToTheCaller) {
  Listener server;
  auto request =
      server.answer("HTTP/1.1 302 Found\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n");
  const Response response = Client().send({.url = server.url + "/here?signature=secret"});
  EXPECT_THAT(request.get(), HasSubstr("GET /here?signature=secret "));
  EXPECT_EQ(response.location, server.url + "/there");
  EXPECT_EQ(response.describe(), "GET " + server.url + "/here: HTTP 302");
}

TEST(Http, AnAnswerCutShortOrTooLongIsAFailure) {
  Listener server;
  const std::string reply = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf";
  auto request = server.answer(reply);
  EXPECT_EQ(Client().send({.url = server.url}).failure, Failure::connection);
  request = server.answer(reply);
  EXPECT_EQ(Client().send({.url = server.url, .max_body_bytes = 3}).failure, Failure::local);
}

TEST(Http, SilenceTimesOut) {
  const Listener server;
  const Response response = Client({.stall_timeout = Seconds(0.05)}).send({.url = server.url});
  EXPECT_EQ(response.failure, Failure::timeout);
  EXPECT_TRUE(is_transient(response));
}

TEST(Http, AnotherThreadCancels) {
  const Listener server;
  std::stop_source stop;
  Client client({}, stop.get_token());
  auto response = std::async(std::launch::async, [&] { return client.send({.url = server.url}); });
  ASSERT_EQ(response.wait_for(Seconds(0.05)), std::future_status::timeout);
  stop.request_stop();
  EXPECT_EQ(response.get().failure, Failure::cancelled);
  EXPECT_FALSE(sleep_for(Seconds(100), stop.get_token()));
}

TEST(Http, RefusesHeadersThatHoldAnother) {
  const Listener server;
  EXPECT_THAT([&] { Client().send({.url = server.url, .headers = {{"Token", "secret\r\nA: b"}}}); },
              ::testing::ThrowsMessage<InputError>(Not(HasSubstr("secret"))));
  EXPECT_THROW(Client().send({.url = server.url, .headers = {{"A: b\r\nC", "d"}}}), InputError);
  EXPECT_EQ(Client().send({.url = server.url + "/a\r\nb"}).failure, Failure::local);
}

TEST(Url, EscapesAndRedacts) {
  EXPECT_EQ(escape_path("/a b/step=1+é/"), "/a%20b/step%3D1%2B%C3%A9/");
  EXPECT_EQ(escape_path("a%2Fb"), "a%252Fb");
  EXPECT_EQ(unescape("/a%20b+%C3%a9%00%zz%"), "/a b+é%00%zz%");
  EXPECT_THROW(escape_path("a/../b"), InputError);
  EXPECT_EQ(query_string({{"uploads", ""}, {"a", "x&y"}}), "a=x%26y&uploads=");
  EXPECT_EQ(redact("token@host/a?token=1"), "host/a");
  EXPECT_FALSE(parse_url("file:///a"));
  EXPECT_TRUE(same_origin("https://Host/a", "https://host:443/b"));
  EXPECT_FALSE(same_origin("https://host/a", "http://host/a"));
}

TEST(Url, NoPasswordSurvivesWhateverItHolds) {
  for (const char* password : {"pw", "123/pw", "p@w", "p@w/x", "/pw", "p:w", "p w"}) {
    EXPECT_EQ(without_credentials(std::string("s3://me:") + password + "@host:8/a?token=1#c"),
              "s3://host:8/a");
    EXPECT_EQ(without_credentials(std::string("me:") + password + "@host"), "host");
  }
  for (const char* url : {"https://me:1?pw@host", "https://me:p#w@host", "https://host:8/a?key=p@w",
                          "https://p?w@host"}) {
    EXPECT_EQ(without_credentials(url), "https://***");
  }
  EXPECT_EQ(without_credentials("https://token@host/a"), "https://host/a");
  EXPECT_EQ(without_credentials("https://host/a?key=p:w@x"), "https://host/a");
  for (const char* harmless : {"s3://bucket/run@2", "file:///a:b@c", "data/a:b@c", "me@host",
                               "ask: me@host", "why?", "a#1", ""}) {
    EXPECT_EQ(without_credentials(harmless), harmless);
  }
}

TEST(Retry, EachServiceAsksForAWaitInItsOwnHeader) {
  const auto asked = [](int status, const char* name, const char* text) {
    return retry_after({.status = status, .headers = {{name, text}}});
  };
  EXPECT_EQ(asked(429, "retry-after-custom", "2.5"), Seconds(2.5));
  EXPECT_EQ(asked(429, "ratelimit", R"("api"; r=0; t=55, "files";r=9;t=200)"), Seconds(55));
  EXPECT_EQ(asked(429, "ratelimit", R"("api";r=10;t=55)"), std::nullopt);
  EXPECT_EQ(asked(429, "ratelimit-reset", "7"), Seconds(7));
  EXPECT_EQ(asked(503, "ratelimit-reset", "7"), std::nullopt);
}

TEST(Retry, WaitsDoubleAndYieldToTheServer) {
  Backoff backoff(Seconds(1), Seconds(4));
  for (const double least : {1, 2, 4, 4}) {
    EXPECT_NEAR(backoff.next().count(), least * 1.125, least * 0.125);
  }
  EXPECT_EQ(backoff.next(Seconds(30)), Seconds(30));
  const auto asked = [](const char* text) {
    return retry_after({.headers = {{"retry-after", text}}});
  };
  EXPECT_EQ(asked("7"), Seconds(7));
  EXPECT_EQ(asked("Wed, 21 Oct 2015 07:28:00 GMT"), Seconds(0));
  EXPECT_EQ(asked("Thu, 21 Oct 2100 07:28:00 GMT"), Seconds(3600));
  EXPECT_EQ(asked("soon"), std::nullopt);
  EXPECT_EQ(retry_after({}), std::nullopt);
}

TEST(Digest, KnownValues) {
  EXPECT_EQ(hex(digest("MD5", "abc")), "900150983cd24fb0d6963f7d28e17f72");
  EXPECT_EQ(base64("ab"), "YWI=");
  EXPECT_EQ(from_base64("YWI"), "ab");
  EXPECT_EQ(from_base64("YQ=="), "a");
  EXPECT_EQ(from_base64("!!"), "");
}

}  // namespace
}  // namespace trainhost::http
