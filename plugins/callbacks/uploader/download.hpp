#pragma once

#include <trainhost/ext/fetch.h>

#include <string>
#include <trainhost/plugin.hpp>

namespace trainhost::uploader {

/// Fills the request's folder from a location that is one checkpoint, or a run's: then with the
/// newest that is valid. False if the location holds neither, or nothing that the request wants.
bool download_checkpoint(Host host, const std::string& location,
                         const trainhost_fetch_request& request);

}  // namespace trainhost::uploader
