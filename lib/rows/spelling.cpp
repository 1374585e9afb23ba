#include "lib/rows/spelling.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "base/text.hpp"

namespace trainhost::rows {
namespace {

/// Sorting accents takes quadratic time, so a cell of nothing else must not reach it.
constexpr size_t longest_normalised = 4096;

bool is_left_alone(std::string_view text) {
  return text.size() > longest_normalised ||
         std::ranges::all_of(text, [](char letter) { return (letter & 0x80) == 0; });
}

std::string normalise(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()),  // NOLINT(*-data-usage): sized
      std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(result), size);
}

}  // namespace

std::string composed(std::string_view text) {
  return is_left_alone(text) ? std::string(text) : normalise(text, 0);
}

std::string folded(std::string_view text) {
  if (is_left_alone(text)) return to_lower(text);
  return normalise(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
}

bool is_missing(std::string_view text) {
  static constexpr std::array<std::string_view, 16> spellings{
      "",    "nan",  "-nan", "na",      "n/a",     "null",  "?",      "<na>",
      "\\n", "#n/a", "#na",  "#div/0!", "#value!", "#ref!", "#name?", "#num!"};
  return text.size() <= 8 && std::ranges::count(spellings, to_lower(text)) > 0;
}

std::string explain_missing(std::string_view text) {
  return (text.empty() ? "the cell is empty" : quote(text) + " marks a missing value") +
         ". Fill it in, or remove the row";
}

std::string_view without_padding(std::string_view text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  const auto is_space = [](char letter) { return static_cast<unsigned char>(letter) <= ' '; };
  while (!text.empty() && (is_space(text.front()) || text.starts_with(no_break_space))) {
    text.remove_prefix(is_space(text.front()) ? 1 : no_break_space.size());
  }
  while (!text.empty() && (is_space(text.back()) || text.ends_with(no_break_space))) {
    text.remove_suffix(is_space(text.back()) ? 1 : no_break_space.size());
  }
  return text;
}

int64_t column_position(std::string_view text, size_t count) {
  int64_t position = parse_number<int64_t>(text).value_or(INT64_MAX);
  if (position < 0) position += static_cast<int64_t>(count);
  return static_cast<uint64_t>(position) < count ? position : -1;
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 60;
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string quote(const std::vector<std::string>& names) {
  constexpr size_t most = 8;
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i < most || i + 1 == names.size()) {
      text += (i == 0 ? "" : ", ") + quote(names[i]);
    } else if (i == most) {
      text += ", ...";
    }
  }
  return text;
}

void unify_line_ends(std::string& text) {
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

}  // namespace trainhost::rows
