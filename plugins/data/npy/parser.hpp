// NumPy's .npy format, versions 1 to 3.
#pragma once

#include "lib/rows/array.hpp"

namespace trainhost::npy {

/// `owner` keeps `file` alive, and the array may point into it.
rows::Array parse(std::string_view file, const std::string& origin,
                  std::shared_ptr<const void> owner = nullptr);

}  // namespace trainhost::npy
