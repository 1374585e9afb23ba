#include "lib/jinja/strings.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "lib/jinja/value.hpp"

namespace trainhost::jinja {
namespace {

bool continues(char byte) { return (byte & 0xC0) == 0x80; }

std::string_view first_of(std::string_view text) {
  return {text.begin(), std::find_if_not(text.begin() + 1, text.end(), continues)};
}

std::string_view last_of(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && continues(text[start])) --start;
  return text.substr(start);
}

bool is_space(std::string_view character) {
  const int32_t code = code_of(character);
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= 0x1F) || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_in(std::string_view character, std::optional<std::string_view> set) {
  return set ? set->find(character) != std::string_view::npos : is_space(character);
}

std::string recased(std::string_view text, utf8proc_int32_t (*change)(utf8proc_int32_t)) {
  std::string result;
  for (const std::string_view character : characters(text)) {
    const int32_t code = code_of(character);
    std::array<utf8proc_int32_t, 4> folded{};
    const bool is_special =
        change == utf8proc_tolower
            ? code == U'İ' || code == U'Σ'
            : utf8proc_decompose_char(code, folded.data(), 4, UTF8PROC_CASEFOLD, nullptr) > 1;
    if (is_special) unsupported(fmt::format("changing the case of {}", character));
    result += character_of(change(code));
  }
  return result;
}

}  // namespace

std::vector<std::string_view> characters(std::string_view text) {
  std::vector<std::string_view> all;
  while (!text.empty()) text.remove_prefix(all.emplace_back(first_of(text)).size());
  return all;
}

int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, continues);
}

int32_t code_of(std::string_view character) {
  int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(character.data()),
                   std::ssize(character), &code);
  if (code < 0) throw InputError("a text is not UTF-8");
  return code;
}

std::string character_of(int32_t code) {
  if (!utf8proc_codepoint_valid(code)) unsupported(fmt::format("the character U+{:X}", code));
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

bool is_printable(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

std::string_view strip_left(std::string_view text, std::optional<std::string_view> set) {
  while (!text.empty() && is_in(first_of(text), set)) text.remove_prefix(first_of(text).size());
  return text;
}

std::string_view strip_right(std::string_view text, std::optional<std::string_view> set) {
  while (!text.empty() && is_in(last_of(text), set)) text.remove_suffix(last_of(text).size());
  return text;
}

std::vector<std::string_view> split_text(std::string_view text,
                                         std::optional<std::string_view> separator, int64_t most) {
  if (separator && separator->empty()) throw InputError("split has an empty separator");
  std::vector<std::string_view> parts;
  if (!separator) text = strip_left(text);
  while (most < 0 || std::ssize(parts) < most) {
    size_t cut = separator ? text.find(*separator) : 0;
    while (!separator && cut < text.size() && !is_space(first_of(text.substr(cut))))
      cut += first_of(text.substr(cut)).size();
    if (cut >= text.size()) break;
    parts.push_back(text.substr(0, cut));
    check_size(parts.size() * 32.0);
    text = separator ? text.substr(cut + separator->size()) : strip_left(text.substr(cut));
  }
  if (separator || !text.empty()) parts.push_back(text);
  return parts;
}

std::string replace_text(std::string_view text, std::string_view old, std::string_view with,
                         int64_t most) {
  if (old.empty()) unsupported("replacing an empty text");
  const std::vector<std::string_view> parts = split_text(text, old, most);
  check_size(text.size() + static_cast<double>(with.size()) * (parts.size() - 1));
  std::string result(parts[0]);
  for (size_t i = 1; i < parts.size(); ++i) result.append(with).append(parts[i]);
  return result;
}

std::string lower_case(std::string_view text) { return recased(text, utf8proc_tolower); }
std::string upper_case(std::string_view text) { return recased(text, utf8proc_toupper); }

std::string capitalized(std::string_view text) {
  if (text.empty()) return "";
  return recased(first_of(text), utf8proc_totitle) + lower_case(text.substr(first_of(text).size()));
}

std::string escape_markup(std::string_view text) {
  std::string result(text);
  for (const auto& [raw, entity] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}})
    result = replace_text(result, raw, entity, -1);
  return result;
}

}  // namespace trainhost::jinja
