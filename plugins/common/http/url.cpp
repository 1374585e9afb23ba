#include "plugins/common/http/url.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <trainhost/cpp/error.hpp>

#include "support/text.hpp"

namespace trainhost::http {

std::optional<Url> parse_url(std::string_view text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (text.find('\0') != std::string_view::npos ||
      curl_url_set(url.get(), CURLUPART_URL, std::string(text).c_str(), 0) != CURLUE_OK) {
    return std::nullopt;
  }
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(url.get(), which, &value, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
    return std::string(value == nullptr ? "" : value);
  };
  Url parts{part(CURLUPART_SCHEME), to_lower(part(CURLUPART_HOST)), part(CURLUPART_PORT),
            part(CURLUPART_PATH), part(CURLUPART_QUERY)};
  if (parts.scheme != "http" && parts.scheme != "https") return std::nullopt;
  return parts;
}

bool same_origin(std::string_view one, std::string_view other) {
  const auto origin = [](const Url& url) {
    const char* usual_port = url.scheme == "https" ? "443" : "80";
    return fmt::format("{}://{}:{}", url.scheme, url.host,
                       url.port.empty() ? usual_port : url.port);
  };
  const auto first = parse_url(one);
  const auto second = parse_url(other);
  return first && second && origin(*first) == origin(*second);
}

std::string escape(std::string_view text) {
  if (text.empty()) return "";  // to libcurl, length 0 means "up to the NUL"
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!escaped) throw InputError(fmt::format("{} bytes are too many for a URL", text.size()));
  return escaped.get();
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    const std::string_view segment = path.substr(start, end - start);
    if (segment == "." || segment == "..") {
      throw InputError(fmt::format("{:?} cannot be part of a URL: remove its {:?}", path, segment));
    }
    escaped += (start == 0 ? "" : "/") + escape(segment);
    start = end + 1;
  }
  return escaped;
}

std::string query_string(std::vector<std::pair<std::string, std::string>> parameters) {
  for (auto& [name, value] : parameters) {
    name = escape(name);
    value = escape(value);
  }
  std::ranges::sort(parameters);
  std::string query;
  for (const auto& [name, value] : parameters) {
    query += fmt::format("{}{}={}", query.empty() ? "" : "&", name, value);
  }
  return query;
}

std::string redact(std::string_view url) {
  const size_t scheme_end = url.find("://");
  const size_t host_start = scheme_end == std::string_view::npos ? 0 : scheme_end + 3;
  std::string_view rest = url.substr(host_start);
  // In a URL that does not parse, an unescaped password may hold any character.
  const size_t host_end = parse_url(url) ? rest.find_first_of("/?#") : std::string_view::npos;
  if (const size_t at = rest.substr(0, host_end).rfind('@'); at != std::string_view::npos) {
    rest.remove_prefix(at + 1);
  }
  return fmt::format("{}{}", url.substr(0, host_start), rest.substr(0, rest.find_first_of("?#")));
}

}  // namespace trainhost::http
