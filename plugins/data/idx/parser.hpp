// The IDX format of MNIST and its kin.
#pragma once

#include "lib/rows/array.hpp"

namespace trainhost::idx {

/// `owner` keeps `file` alive, and the array may point into it.
rows::Array parse(std::string_view file, const std::string& origin,
                  std::shared_ptr<const void> owner = nullptr);

rows::Array parse_gzipped(const std::string& path);

}  // namespace trainhost::idx
