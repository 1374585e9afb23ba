#include "plugins/common/http/retry.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <random>

namespace trainhost::http {

bool is_transient(const Response& response) {
  if (response.failure != Failure::none) {
    return response.failure == Failure::connection || response.failure == Failure::timeout;
  }
  return response.status == 408 || response.status == 429 ||
         (response.status >= 500 && response.status != 501);
}

std::optional<Seconds> retry_after(const Response& response) {
  const std::string text = response.header("retry-after");
  const char* end = text.data() + text.size();
  double seconds = 0;
  if (const auto parsed = std::from_chars(text.data(), end, seconds);
      parsed.ec != std::errc() || parsed.ptr != end) {
    const std::time_t date = curl_getdate(text.c_str(), nullptr);
    if (date < 0) return std::nullopt;
    seconds = std::difftime(date, std::time(nullptr));
  }
  return Seconds(seconds > 0 ? std::min(seconds, 3600.0) : 0);
}

Seconds Backoff::next(std::optional<Seconds> asked) {
  std::random_device source;
  const Seconds wait = next_ * std::uniform_real_distribution(1.0, 1.25)(source);
  next_ = std::min(next_ * 2, longest_);
  return std::max(wait, asked.value_or(Seconds(0)));
}

Response send_with_retries(Client& client, const Request& request, int attempts, Backoff backoff) {
  for (int attempt = 1;; ++attempt) {
    Response response = client.send(request);
    const bool sink_was_fed = request.sink && response.status / 100 == 2;
    if (!is_transient(response) || sink_was_fed || attempt >= attempts) return response;
    if (!client.pause(backoff.next(retry_after(response)))) return response;
  }
}

}  // namespace trainhost::http
