// Text as people save and type it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// UTF-16 to UTF-8, in pieces of any size. Bad text throws an InputError that names the line.
class Utf16Decoder {
 public:
  /// Nothing unless a text that starts with these bytes is UTF-16.
  static std::optional<Utf16Decoder> for_start(std::string_view bytes, std::string_view origin);

  std::string decode(std::string_view piece);
  /// After the last piece.
  void finish() const;

 private:
  Utf16Decoder(const char* encoding, std::string_view origin)
      : encoding_(encoding), origin_(origin) {}

  const char* encoding_;
  std::string origin_;
  std::string unread_;  ///< the start of a character that the last piece cut
  int64_t line_ = 1;
};

/// UTF-8 without a byte order mark, from UTF-8 or UTF-16 with or without one. Anything else throws
/// an InputError that names `origin` and the line.
std::string decode_text(std::string_view bytes, std::string_view origin);

/// The offset of the first byte that is not well-formed UTF-8, or npos.
size_t find_invalid_utf8(std::string_view text);

/// `. Did you mean "x"?` for the closest of `names`; "" if none is close.
std::string suggest(std::string_view typed, const std::vector<std::string>& names);

std::string to_lower(std::string_view text);
std::string_view trim(std::string_view text);
/// The non-empty parts of `text` between any of the separators.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// Hex digits from the system's generator, which a run's seed does not touch.
std::string random_hex(size_t digits);

}  // namespace trainhost
