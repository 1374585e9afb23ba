// When two spellings are the same name, and when one means nothing.
#pragma once

#include <string>
#include <string_view>

namespace trainhost::tables {

/// Unicode's NFC: an accent is the same whether or not it is stored as a character of its own.
std::string composed(std::string_view text);

/// Also blind to letter case, full-width forms and invisible characters (NFKC_Casefold).
std::string folded(std::string_view text);

/// Whether it is empty, or one of the ways in which programs write a missing value.
bool is_missing(std::string_view text);

/// The cause and the next step for such a cell.
std::string explain_missing(std::string_view text);

}  // namespace trainhost::tables
