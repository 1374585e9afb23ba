#include "base/text.hpp"

#include <fmt/ranges.h>
#include <iconv.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cstdint>
#include <memory>
#include <numeric>
#include <random>
#include <type_traits>

#include "base/errors.hpp"

namespace trainhost {
namespace {

[[noreturn]] void refuse_encoding(std::string_view origin, int64_t line, std::string_view cause) {
  throw input_error("{}, line {}: {}. Save the file as UTF-8", origin, line, cause);
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter != to[j - 1]);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

size_t find_invalid_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const char* next = text.begin(); next != text.end();) {
    const size_t at = next - text.begin();
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) return at;
  }
  return std::string_view::npos;
}

std::optional<Utf16Decoder> Utf16Decoder::for_start(std::string_view bytes,
                                                    std::string_view origin) {
  // Without a mark, UTF-16 shows in the zero half of a first character from ASCII.
  const bool has_zero_half = bytes.size() >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0');
  if (bytes.starts_with("\xFE\xFF") || (has_zero_half && bytes[0] == '\0'))
    return Utf16Decoder("UTF-16BE", origin);
  if (bytes.starts_with("\xFF\xFE") || has_zero_half) return Utf16Decoder("UTF-16LE", origin);
  return std::nullopt;
}

std::string Utf16Decoder::decode(std::string_view piece) {
  iconv_t opened = iconv_open("UTF-8", encoding_);
  if (reinterpret_cast<intptr_t>(opened) == -1) throw Error("this system's iconv lacks UTF-16");
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> closer(opened,
                                                                                 iconv_close);
  unread_ += piece;
  std::string text(unread_.size() / 2 * 3, '\0');
  char* from = unread_.data();
  char* to = text.data();
  size_t left = unread_.size();
  size_t room = text.size();
  iconv(opened, &from, &left, &to, &room);
  text.resize(text.size() - room);
  unread_.erase(0, unread_.size() - left);
  const size_t zero = text.find('\0');
  line_ += std::ranges::count(std::string_view(text).substr(0, zero), '\n');
  if (zero != std::string::npos) refuse_encoding(origin_, line_, "it is not UTF-8 or UTF-16 text");
  if (left >= 4) finish();  // no character is longer
  return text;
}

void Utf16Decoder::finish() const {
  if (unread_.size() == 1) refuse_encoding(origin_, line_, "its UTF-16 ends in mid-character");
  if (!unread_.empty()) refuse_encoding(origin_, line_, "its UTF-16 has half of a surrogate pair");
}

std::string decode_text(std::string_view bytes, std::string_view origin) {
  std::optional<Utf16Decoder> utf16 = Utf16Decoder::for_start(bytes, origin);
  std::string text = utf16 ? utf16->decode(bytes) : std::string(bytes);
  if (utf16) utf16->finish();
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  if (const size_t at = find_invalid_utf8(text); at != std::string_view::npos) {
    refuse_encoding(origin, std::ranges::count(text.substr(0, at), '\n') + 1,
                    fmt::format("the byte 0x{:02X} is not UTF-8", static_cast<uint8_t>(text[at])));
  }
  return text;
}

std::string suggest(std::string_view typed, const std::vector<std::string>& names) {
  const std::string lower = to_lower(typed.substr(0, 200));
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, lower.size() / 3) + 1;
  for (const std::string& name : names) {
    const size_t distance = edit_distance(lower, to_lower(name));
    if (distance < least) {
      least = distance;
      nearest = &name;
    }
  }
  // "epochs" is far from "num_train_epochs" by edits, and plainly means it.
  for (const std::string& name : names) {
    if (nearest == nullptr && lower.size() >= 4 && name.find(lower) != std::string::npos) {
      nearest = &name;
    }
  }
  return nearest == nullptr ? "" : fmt::format(". Did you mean \"{}\"?", *nearest);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  const size_t first = text.find_first_not_of(blank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string random_hex(size_t digits) {
  std::random_device source;
  std::string text;
  while (text.size() < digits) text += fmt::format("{:08x}", source());
  text.resize(digits);
  return text;
}

}  // namespace trainhost
