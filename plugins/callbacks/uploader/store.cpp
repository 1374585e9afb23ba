#include "plugins/callbacks/uploader/store.hpp"

#include "base/errors.hpp"
#include "lib/http/url.hpp"

namespace trainhost::uploader {

std::optional<std::string> Store::read_text(const std::string& key) {
  constexpr size_t max_bytes = size_t{16} << 20;
  std::string text;
  read(key, [&](std::string_view piece) {
    if (text.size() + piece.size() > max_bytes) {
      throw InputError(key + " is larger than 16 MiB, so trainhost did not write it");
    }
    text += piece;
  });
  // Some PUT receivers answer any GET with an empty success.
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

std::unique_ptr<Store> open_store(const std::string& location, Host host,
                                  const RequestLimits& limits) {
  const size_t scheme_end = location.find("://");
  const std::string scheme = location.substr(0, scheme_end);
  if (scheme_end == std::string::npos || scheme == "file") return open_folder_store(location, host);
  if (scheme == "http" || scheme == "https") return open_http_store(location, host, limits);
  if (scheme == "s3" || scheme == "gs") return open_s3_store(location, host, limits);
  throw input_error(
      "cannot use {}: name a folder, or a URL that starts with s3://, gs://, https://, http:// or "
      "file://",
      http::redact(location));
}

}  // namespace trainhost::uploader
