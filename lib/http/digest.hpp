// The hashes and encodings that web services ask for.
#pragma once

#include <string>
#include <string_view>

#include "lib/http/file.hpp"

namespace trainhost::http {

/// The raw hash of `bytes` followed by `file`. `algorithm` is "MD5", "SHA1" or "SHA256".
std::string digest(const char* algorithm, std::string_view bytes, const FileRange& file = {},
                   const std::stop_token& stop = {});

std::string hex(std::string_view bytes);
std::string base64(std::string_view bytes);
/// With or without padding; "" if it is no base64.
std::string from_base64(std::string text);

}  // namespace trainhost::http
