#include "lib/http/cancellation.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cmath>

namespace trainhost::http {

Cancellation::Cancellation() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (event_.get() < 0) throw_system_error("create", "an event descriptor");
}

void Cancellation::cancel() {
  cancelled_ = true;
  ::eventfd_write(event_.get(), 1);
}

bool Cancellation::sleep(Seconds duration) const {
  const auto start = std::chrono::steady_clock::now();
  while (!cancelled()) {
    const Seconds left = duration - (std::chrono::steady_clock::now() - start);
    if (left.count() <= 0) return true;
    pollfd event{.fd = event_.get(), .events = POLLIN};
    ::poll(&event, 1, static_cast<int>(std::ceil(std::min(left.count(), 3600.0) * 1000)));
  }
  return false;
}

}  // namespace trainhost::http
