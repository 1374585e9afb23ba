#include "lib/tokenizer/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <trainhost/cpp/error.hpp>

namespace trainhost {
namespace {

const utf8proc_uint8_t* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

void append_normalized(std::string& result, std::string_view text, NormalForm form) {
  const int options = UTF8PROC_STABLE | (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (form.compatible ? UTF8PROC_COMPAT : 0);
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(unsigned_bytes(text), std::ssize(text), &bytes,
                                             static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) throw InputError(utf8proc_errmsg(size));
  result.append(reinterpret_cast<const char*>(bytes), size);
}

}  // namespace

bool Character::is_space() const {
  if (code < 0) return false;
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool Character::is_in_word() const {
  if (code < 0) return false;
  const utf8proc_category_t category = utf8proc_category(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || is_joiner;
}

Character first_character(std::string_view text) {
  int32_t code = -1;
  if (text.empty()) return {};
  const utf8proc_ssize_t bytes = utf8proc_iterate(unsigned_bytes(text), std::ssize(text), &code);
  return {code, static_cast<size_t>(std::max<utf8proc_ssize_t>(bytes, 1))};
}

Character last_character(std::string_view text) {
  size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return first_character(text.substr(start));
}

std::vector<std::string_view> graphemes(std::string_view text) {
  std::vector<std::string_view> all;
  utf8proc_int32_t state = 0;
  for (Character previous; !text.empty(); text.remove_prefix(previous.bytes)) {
    const Character next = first_character(text);
    if (all.empty() || utf8proc_grapheme_break_stateful(previous.code, next.code, &state))
      all.push_back(text.substr(0, 0));
    all.back() = {all.back().data(), all.back().size() + next.bytes};
    previous = next;
  }
  return all;
}

std::string lowered(std::string_view text) {
  std::string result;
  for (Character each; !text.empty(); text.remove_prefix(each.bytes)) {
    each = first_character(text);
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto size = utf8proc_encode_char(utf8proc_tolower(each.code), bytes.data());
    result.append(bytes.begin(), bytes.begin() + size);
    if (each.code == U'İ') result += "\u0307";  // the one letter whose lower case is two
  }
  return result;
}

std::string normalize(std::string_view text, NormalForm form) {
  // ASCII is normal in every form and never joins what precedes it, so only the other stretches
  // are looked at, each with the letter before it.
  std::string result;
  while (!text.empty()) {
    const auto first = std::ranges::find_if_not(text, is_ascii);
    if (first == text.end()) break;
    const auto start = first == text.begin() ? first : first - 1;
    const auto end = std::find_if(first, text.end(), is_ascii);
    result.append(text.begin(), start);
    append_normalized(result, {start, end}, form);
    text = {end, text.end()};
  }
  return result.append(text);
}

}  // namespace trainhost
