#include "base/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "base/files.hpp"

namespace trainhost {

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("/._-=:+,@").find(byte) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + boost::replace_all_copy(std::string(text), "'", R"('\'')") + "'";
}

std::string short_path(const fs::path& path) {
  std::error_code no_working_directory;
  const std::string relative = path.lexically_relative(fs::current_path(no_working_directory));
  return relative == "." || stays_inside_folder(relative) ? relative : path.string();
}

std::string without_credentials(std::string url) {
  constexpr size_t none = std::string::npos;
  const size_t scheme_end = url.find("://");
  const size_t start = scheme_end == none ? 0 : scheme_end + 3;
  const size_t at = url.rfind('@');
  const size_t colon = url.find(':', start);
  if (scheme_end == none) {  // a path or prose, unless it reads as user:password@host
    const bool has_password =
        at != none && colon < at && colon < url.find('/') && url.find_first_of(" \t\n") > colon + 1;
    if (!has_password) return url;
  }
  // People leave / ? # and @ unescaped in a password, so it may reach to the last @.
  const size_t query = url.find_first_of("?#", start);
  const size_t slash = url.find('/', start);
  const size_t head_end = std::min(at, query);
  const bool is_plain_host = slash < std::min(url.find('@', start), query) && colon > head_end;
  if (at == none || at < start || slash == start || is_plain_host) return url.substr(0, query);
  // What follows this @ is either the host or the end of a query, which may be secret too.
  if (query < at) return url.substr(0, start) + "***";
  return url.substr(0, query).erase(start, at + 1 - start);
}

std::string with_commas(uint64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(std::clamp(seconds, 0.0, 1e12));
  const int64_t minutes = whole / 60;
  const int64_t hours = minutes / 60;
  if (hours == 0) return fmt::format("{}:{:02}", minutes, whole % 60);
  const std::string clock = fmt::format("{}:{:02}:{:02}", hours % 24, minutes % 60, whole % 60);
  return hours < 24 ? clock : fmt::format("{}d {}", hours / 24, clock);
}

}  // namespace trainhost
