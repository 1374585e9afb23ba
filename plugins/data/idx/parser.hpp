// The IDX format of MNIST and its kin.
#pragma once

#include "lib/tables/array.hpp"

namespace trainhost::idx {

/// `file` is plain or gzip. `owner` keeps it alive, and the array may point into it.
tables::Array parse(std::string_view file, const std::string& origin,
                    std::shared_ptr<const void> owner = nullptr);

}  // namespace trainhost::idx
