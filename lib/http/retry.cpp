#include "lib/http/retry.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <random>

#include "base/text.hpp"

namespace trainhost::http {
namespace {

/// A number of seconds, or a date.
std::optional<double> seconds_in(const std::string& text) {
  const char* end = text.data() + text.size();
  double seconds = 0;
  const auto parsed = std::from_chars(text.data(), end, seconds);
  if (parsed.ec == std::errc() && parsed.ptr == end) return seconds;
  const std::time_t date = curl_getdate(text.c_str(), nullptr);
  return date < 0 ? std::nullopt : std::optional(std::difftime(date, std::time(nullptr)));
}

/// In "api";r=0;t=55, "files";r=9;t=3, each quota has r requests left and is renewed in t seconds.
std::optional<double> longest_reset(std::string quotas) {
  std::erase(quotas, ' ');
  std::optional<double> longest;
  for (const std::string& quota : split(quotas, ",")) {
    const std::vector<std::string> fields = split(quota, ";");
    if (std::ranges::count(fields, "r=0") == 0) continue;
    for (const std::string& field : fields) {
      if (field.starts_with("t=")) longest = std::max(longest, seconds_in(field.substr(2)));
    }
  }
  return longest;
}

}  // namespace

bool is_transient(const Response& response) {
  if (response.failure != Failure::none) {
    return response.failure == Failure::connection || response.failure == Failure::timeout;
  }
  return response.status == 408 || response.status == 429 ||
         (response.status >= 500 && response.status != 501);
}

std::optional<Seconds> retry_after(const Response& response) {
  std::optional<double> seconds = seconds_in(response.header("retry-after"));
  if (!seconds) seconds = seconds_in(response.header("retry-after-custom"));
  // These two come with every answer, and tell of a wait only once the limit is reached.
  if (!seconds && response.status == 429) seconds = longest_reset(response.header("ratelimit"));
  if (!seconds && response.status == 429) seconds = seconds_in(response.header("ratelimit-reset"));
  if (!seconds) return std::nullopt;
  return Seconds(*seconds > 0 ? std::min(*seconds, 3600.0) : 0);
}

Seconds Backoff::next(std::optional<Seconds> asked) {
  std::random_device source;
  const Seconds wait = next_ * std::uniform_real_distribution(1.0, 1.25)(source);
  next_ = std::min(next_ * 2, longest_);
  return std::max(wait, asked.value_or(Seconds(0)));
}

Response send_with_retries(Client& client, const Request& request, int attempts,
                           const std::function<bool(const Response&)>& may_retry) {
  for (Backoff backoff;;) {
    Response response = client.send(request);
    if (!is_transient(response) || --attempts == 0 || (may_retry && !may_retry(response)) ||
        !sleep_for(backoff.next(retry_after(response)), client.stop_token())) {
      return response;
    }
  }
}

}  // namespace trainhost::http
