// Python's operations on text, for valid UTF-8.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost::jinja {

std::vector<std::string_view> characters(std::string_view text);
int64_t count_characters(std::string_view text);
int32_t code_of(std::string_view character);
std::string character_of(int32_t code);
bool is_printable(int32_t code);

/// Without `set`, they strip white space.
std::string_view strip_left(std::string_view text, std::optional<std::string_view> set = {});
std::string_view strip_right(std::string_view text, std::optional<std::string_view> set = {});

/// Without `separator`, at runs of white space. A negative `most` is no limit on the cuts.
std::vector<std::string_view> split_text(std::string_view text,
                                         std::optional<std::string_view> separator, int64_t most);
std::string replace_text(std::string_view text, std::string_view old, std::string_view with,
                         int64_t most);

// These refuse the few letters, such as ß, whose other case is not one fixed letter.
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);
std::string capitalized(std::string_view text);

std::string escape_markup(std::string_view text);

}  // namespace trainhost::jinja
