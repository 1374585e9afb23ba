// Tells a header of numbers, such as years or wavelengths, from a first row of data.
#pragma once

#include <cstdint>

#include "plugins/data/csv/rows.hpp"

namespace trainhost::csv {

enum class FirstRow : uint8_t { data, header, either };

/// Compares the numbers in `first` with those below them.
FirstRow judge_numbers(const Row& first, const std::vector<Row>& below);

}  // namespace trainhost::csv
