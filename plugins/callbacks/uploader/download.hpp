#pragma once

#include <string>
#include <trainhost/plugin.hpp>

#include "support/files.hpp"

namespace trainhost::uploader {

/// Fills the empty `folder` from a location that is one checkpoint, or a run's: then with the
/// newest that is sound. False if the location holds neither.
bool download_checkpoint(Host host, const std::string& location, const fs::path& folder);

}  // namespace trainhost::uploader
