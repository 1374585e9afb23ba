#pragma once

#include <optional>

#include "lib/http/client.hpp"

namespace trainhost::http {

/// Whether the same request may do better later: no connection, a time-out, 408, 429, or a 5xx
/// other than 501.
bool is_transient(const Response& response);

/// The wait that the server asked for, an hour at most: in Retry-After, Comet's
/// Retry-After-Custom, the Hub's RateLimit or W&B's RateLimit-Reset.
std::optional<Seconds> retry_after(const Response& response);

/// Waits that double, each with up to a quarter added so that many jobs do not knock together.
class Backoff {
 public:
  explicit Backoff(Seconds first = Seconds(0.5), Seconds longest = Seconds(60))
      : first_(first), longest_(longest), next_(first) {}

  /// The next wait; never shorter than `asked`.
  Seconds next(std::optional<Seconds> asked = std::nullopt);
  void reset() { next_ = first_; }

 private:
  Seconds first_;
  Seconds longest_;
  Seconds next_;
};

/// Repeats a transient failure, and returns the last response. A request with a sink is not
/// repeated once the sink has had bytes: only the caller knows how to go on from there.
Response send_with_retries(Client& client, const Request& request, int attempts,
                           Backoff backoff = Backoff());

}  // namespace trainhost::http
