// A sentence as chat services take it, with nothing in it read as markup or as a mention.
#pragma once

#include <string>
#include <string_view>

namespace trainhost::notify {

/// Discord takes 2,000 characters, and escaping can double them.
inline std::string shortened(std::string text) {
  size_t size = 900;
  if (text.size() <= size) return text;
  while (size > 0 && (static_cast<unsigned char>(text[size]) & 0xc0U) == 0x80) --size;
  return text.substr(0, size) + "...";
}

/// Slack reads <...> as a link or a mention. Mattermost reads a bare @channel too, but not with a
/// zero-width space in it.
inline std::string for_slack(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '@': escaped += "@\u200b"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

inline std::string for_discord(std::string_view text) {
  constexpr std::string_view markup = "\\*_~`|<>#[]-";
  std::string escaped;
  for (const char letter : text) {
    if (markup.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

}  // namespace trainhost::notify
