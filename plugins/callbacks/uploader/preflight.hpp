// Tries a store before training, so that a backup which cannot work does not show hours later.
#pragma once

#include <string>
#include <trainhost/plugin.hpp>

namespace trainhost::uploader {

/// Throws InputError if this run could never upload to `location`. A transient error is left to
/// the background retries, except in a dry run, which has none.
void preflight_check(Host host, const std::string& location);

}  // namespace trainhost::uploader
