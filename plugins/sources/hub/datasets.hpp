// A data set in a file, in a folder or on the Hub.
#pragma once

#include <memory>
#include <trainhost/plugin.hpp>

#include "base/interfaces/datasets.hpp"

namespace trainhost::hub {

std::unique_ptr<Datasets> open_dataset(const Host& host, const Datasets::Request& request);

}  // namespace trainhost::hub
