// Whether inputs have sizes that the exported graph is valid for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "program.hpp"

namespace trainhost::pt2 {

using Shape = std::vector<int64_t>;

/// Why these shapes, one for each of the program's inputs, do not fit; nullopt if they do.
/// It tests the fixed axes, the dynamic ones' ranges and relations, and the export's guards.
std::optional<std::string> find_misfit(const Program& program, const std::vector<Shape>& shapes);

}  // namespace trainhost::pt2
