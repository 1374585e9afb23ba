// Tries a store before training, so that a backup which cannot work does not show hours later.
#pragma once

#include <string>
#include <trainhost/plugin.hpp>

namespace trainhost::uploader {

/// Throws InputError if this run could never upload to `location`. Trouble that may pass is left to
/// the sender, except in a dry run, which has none.
void try_store(Host host, const std::string& location);

}  // namespace trainhost::uploader
