// Pieces of messages.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace trainhost {

/// Quoted if need be, for a command that the user will paste.
std::string shell_word(std::string_view text);

/// Relative to the working directory if it lies inside.
std::string short_path(const std::filesystem::path& path);

/// A URL without its user, password and query; any other text as it is.
std::string without_credentials(std::string url);

/// "1,234,567".
std::string with_commas(uint64_t number);

/// "1 record", "2,000 records".
std::string counted(uint64_t count, std::string_view noun);

/// "0:07", "12:03", "4:12:03", "2d 4:12:03".
std::string format_duration(double seconds);

}  // namespace trainhost
