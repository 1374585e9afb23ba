// The text of cells and column names: cleaning it, comparing it, and quoting it in messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost::rows {

/// Unicode's NFC: an accent is the same whether or not it is stored as a character of its own.
std::string composed(std::string_view text);

/// Also blind to letter case, full-width forms and invisible characters (NFKC_Casefold).
std::string folded(std::string_view text);

/// Whether it is empty, or one of the ways in which programs write a missing value.
bool is_missing(std::string_view text);

/// The cause and the next step for such a cell.
std::string explain_missing(std::string_view text);

/// Without the spaces, control characters and no-break spaces at its ends.
std::string_view without_padding(std::string_view text);

/// Turns \r\n and \r into \n.
void unify_line_ends(std::string& text);

/// nullopt unless all of `text` is a Number as programs write it.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

/// The index that `text` gives into `count` columns, from 0 or back from -1; -1 if it gives none.
int64_t column_position(std::string_view text, size_t count);

/// Text from a file, shortened, escaped and in quotes, for a message.
std::string quote(std::string_view text);
/// The same for the first few of a list.
std::string quote(const std::vector<std::string>& names);

}  // namespace trainhost::rows
