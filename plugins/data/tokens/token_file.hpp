// Files of token ids, with or without llm.c's header.
#pragma once

#include "lib/rows/array.hpp"

namespace trainhost {

/// The ids, pointing into `file`. `width` is the bytes for each that the user named, or 0; a file
/// without a header then has nanoGPT's 2.
rows::Array parse_tokens(std::string_view file, size_t width, const std::string& origin);

}  // namespace trainhost
