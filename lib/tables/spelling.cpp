#include "lib/tables/spelling.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "base/text.hpp"
#include "lib/tables/request.hpp"

namespace trainhost::tables {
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

}  // namespace trainhost::tables
