#include "tools/check_plugin/provided_extensions.hpp"

#include <trainhost/ext/http.h>
#include <trainhost/ext/tracker.h>

#include <algorithm>
#include <atomic>

#include "base/text.hpp"
#include "host/plugins/finder.hpp"

namespace trainhost {
namespace {

std::vector<std::string> allowed_origins;
std::atomic<bool> was_held_back = false;

/// "https://host:port", or "" for what is no URL.
std::string origin_of(std::string_view url) {
  const size_t scheme_end = url.find("://");
  if (scheme_end == std::string_view::npos) return "";
  return std::string(url.substr(0, url.find_first_of("/?#", scheme_end + 3)));
}

bool may_reach(const char* url) {
  if (url != nullptr && std::ranges::count(allowed_origins, origin_of(url)) > 0) return true;
  was_held_back = true;
  return false;
}

template <class Table>
const Table* bundled_table(const char* id) {
  const Library* library = Finder::provider("extension", id, {});
  return library == nullptr ? nullptr : library->extension<Table>(id, 0);
}

const trainhost_http_ext* real_http = nullptr;
const trainhost_tracker_ext* real_tracker = nullptr;

const trainhost_http_response* send(const trainhost_host* host,
                                    const trainhost_http_request* request) {
  static constexpr trainhost_http_response made_up{
      .struct_size = TRAINHOST_HTTP_RESPONSE_STRUCT_SIZE,
      .status = 200,
      .body = "{}",
      .body_size = 2,
      .summary = "check-plugin did not send the request, and answered it with 200",
      .header = [](const trainhost_http_response*, const char*) { return ""; },
      .field = [](const trainhost_http_response*, const char*) -> const char* { return nullptr; },
      .release = [](const trainhost_http_response*) {}};
  return request == nullptr || may_reach(request->url) ? real_http->send(host, request) : &made_up;
}

/// A service's functions may have a client of their own, so none of them is called.
trainhost_status create_tracker(const trainhost_host* host, const trainhost_service* service,
                                trainhost_tracker** out) {
  static constexpr trainhost_service takes_everything{
      .struct_size = TRAINHOST_SERVICE_STRUCT_SIZE,
      .send = [](void*, const trainhost_delivery*, const trainhost_record* const*,
                 uint64_t) -> trainhost_status { return TRAINHOST_OK; }};
  const bool is_refused = service == nullptr ||
                          !TRAINHOST_HAS(trainhost_service, service, send_exit) ||
                          service->send == nullptr;
  return real_tracker->create(
      host, is_refused || may_reach(service->address) ? service : &takes_everything, out);
}

}  // namespace

void allow_addresses_in(const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) {
    for (const std::string& word : split(assignment, "=\", ")) {
      if (!origin_of(word).empty()) allowed_origins.push_back(origin_of(word));
    }
  }
}

const void* provided_extension(const char* id) {
  if (std::string_view(id) == TRAINHOST_EXT_HTTP) {
    static constexpr trainhost_http_ext guarded{TRAINHOST_HTTP_EXT_STRUCT_SIZE, 0, send};
    if (real_http == nullptr) real_http = bundled_table<trainhost_http_ext>(id);
    return real_http == nullptr ? nullptr : &guarded;
  }
  if (std::string_view(id) == TRAINHOST_EXT_TRACKER) {
    static trainhost_tracker_ext guarded{};
    if (real_tracker == nullptr) {
      real_tracker = bundled_table<trainhost_tracker_ext>(id);
      if (real_tracker == nullptr) return nullptr;
      guarded = *real_tracker;
      guarded.create = create_tracker;
    }
    return &guarded;
  }
  return bundled_table<void>(id);
}

bool anything_was_held_back() { return was_held_back; }

}  // namespace trainhost
