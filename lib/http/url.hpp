#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trainhost::http {

struct Url {
  std::string scheme;
  std::string host;
  std::string port;  ///< "" unless the URL names one
  std::string path;  ///< still escaped; "/" at least
  std::string query;
  std::string user;
  std::string password;

  /// "host" or "host:port".
  [[nodiscard]] std::string authority() const { return port.empty() ? host : host + ":" + port; }
};

/// Nothing unless it is a well-formed http or https URL.
std::optional<Url> parse_url(std::string_view text);

/// Whether credentials meant for one URL may go to the other.
bool same_origin(std::string_view one, std::string_view other);

/// Percent-encodes all but letters, digits and "-._~": one path segment, or one query value.
std::string escape(std::string_view text);
/// The same, but keeps slashes. "." and ".." segments would be resolved, so they throw InputError.
std::string escape_path(std::string_view path);
std::string unescape(std::string text);
/// "a=1&b=": escaped, and sorted as request signing needs.
std::string query_string(std::vector<std::pair<std::string, std::string>> parameters);

/// For messages and files: without the user, password, query and fragment.
std::string redact(std::string_view url);

/// Throws InputError for a URL such as http://me:12/34@host, which would go to the host "me".
void check_unambiguous(std::string_view url, std::string_view source);

}  // namespace trainhost::http
