#include "support/wording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/files.hpp"

namespace trainhost {

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("/._-=:+,@").find(byte) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

std::string short_path(const fs::path& path) {
  std::error_code no_working_directory;
  const std::string relative = path.lexically_relative(fs::current_path(no_working_directory));
  return relative == "." || stays_inside_folder(relative) ? relative : path.string();
}

std::string without_credentials(std::string url) {
  const size_t scheme = url.find("://");
  if (scheme == std::string::npos) return url;
  url = url.substr(0, url.find('?'));
  const size_t at = url.rfind('@', url.find('/', scheme + 3));
  if (at != std::string::npos && at > scheme) url.erase(scheme + 3, at - scheme - 2);
  return url;
}

std::string with_commas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

}  // namespace trainhost
