// Tells a header of numbers, such as years or wavelengths, from a first row of data.
#pragma once

#include <cstdint>

#include "plugins/data/csv/records.hpp"

namespace trainhost::csv {

enum class FirstRow : uint8_t { data, header, either };

/// Compares the numbers in `first` with those below them.
FirstRow judge_numbers(const Record& first, std::span<const Record> below);

}  // namespace trainhost::csv
