// JSON from users' files, and JSON that stays valid whatever we put in it.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace trainhost {

using Json = nlohmann::json;

inline constexpr int max_json_depth = 64;
inline constexpr size_t max_json_file_bytes = size_t{1} << 30;

/// Throws an InputError that names `origin`, the line and the column. A key given twice, or nesting
/// past max_json_depth, is refused. `first_line` is the line of `origin` on which `text` starts.
Json parse_json(std::string_view text, std::string_view origin, size_t first_line = 1);

/// The same for a file in any encoding that decode_text takes.
Json read_json_file(const std::filesystem::path& path);

/// Never throws on text that is not UTF-8; such bytes become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

/// JSON has no non-finite numbers, so these become "NaN", "Infinity" and "-Infinity".
Json json_number(double value);
/// The reverse of json_number.
double number_from_json(const Json& value);

}  // namespace trainhost
