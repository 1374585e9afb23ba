#include "lib/http/url.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <memory>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"

namespace trainhost::http {

using CurlString = std::unique_ptr<char, decltype([](char* text) { curl_free(text); })>;

std::optional<Url> parse_url(std::string_view text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (text.find('\0') != std::string_view::npos ||
      curl_url_set(url.get(), CURLUPART_URL, std::string(text).c_str(), 0) != CURLUE_OK) {
    return std::nullopt;
  }
  const auto part = [&](CURLUPart which, unsigned flags = 0) {
    char* value = nullptr;
    curl_url_get(url.get(), which, &value, flags);
    return std::string(value == nullptr ? "" : CurlString(value).get());
  };
  Url parts{part(CURLUPART_SCHEME),
            to_lower(part(CURLUPART_HOST)),
            part(CURLUPART_PORT),
            part(CURLUPART_PATH),
            part(CURLUPART_QUERY),
            part(CURLUPART_USER, CURLU_URLDECODE),
            part(CURLUPART_PASSWORD, CURLU_URLDECODE)};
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
  const CurlString escaped(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())));
  if (!escaped) throw input_error("{} bytes are too many for a URL", text.size());
  return escaped.get();
}

std::string escape_path(std::string_view path) {
  for (const std::string& segment : split(path, "/")) {
    if (segment == "." || segment == "..") {
      throw input_error("{:?} cannot be part of a URL: remove its {:?}", path, segment);
    }
  }
  return boost::replace_all_copy(escape(path), "%2F", "/");
}

std::string unescape(std::string text) {
  boost::replace_all(text, "%00", "%2500");  // a NUL would end the text
  return CurlString(curl_easy_unescape(nullptr, text.c_str(), 0, nullptr)).get();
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
  if (url.find("://") != std::string_view::npos) return without_credentials(std::string(url));
  constexpr std::string_view scheme = "http://";
  return without_credentials(fmt::format("{}{}", scheme, url)).substr(scheme.size());
}

void check_unambiguous(std::string_view url, std::string_view source) {
  const std::optional<Url> parts = parse_url(url);
  const std::optional<Url> shown = parse_url(redact(url));
  if (!parts || (shown && shown->authority() == parts->authority())) return;
  throw input_error(
      "{} has an @ after a /, ? or #, so its host cannot be told from a password. In a password, "
      "write those as %2F, %3F and %23; in a path, write @ as %40",
      source);
}

}  // namespace trainhost::http
