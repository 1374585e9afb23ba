// Integer arithmetic as the archive writes it: Python in guards, and SymPy's srepr in sizes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace trainhost::pt2 {

/// The value of a symbol ("s0") or of a size ("L['x'].size()[1]"), if it is known.
using Lookup = std::function<std::optional<int64_t>(std::string_view name)>;

/// Truth is 1. The result is nullopt for what is beyond this small reader: an unknown name or
/// function, a float, an overflow, or nesting deeper than 64.
std::optional<int64_t> evaluate_expression(std::string_view text, const Lookup& lookup);

/// Python's // and %, which round down; nullopt where there is no answer.
std::optional<int64_t> floor_divide(int64_t a, int64_t b);
std::optional<int64_t> floor_remainder(int64_t a, int64_t b);

}  // namespace trainhost::pt2
