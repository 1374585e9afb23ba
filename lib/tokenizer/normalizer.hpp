// The normalizers of tokenizer.json.
#pragma once

#include <functional>
#include <string>

#include "base/json.hpp"
#include "lib/tokenizer/pattern.hpp"

namespace trainhost {

using Normalizer = std::function<std::string(std::string_view text, Pattern::Scratch& scratch)>;

/// From one that is no Sequence. Throws an InputError for one that is not supported.
Normalizer read_normalizer(const Json& part);

/// From {"Regex": ...} or {"String": ...}.
Pattern read_pattern(const Json& pattern);

}  // namespace trainhost
