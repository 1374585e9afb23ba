// Checksums of the files that a run reads, which a resumed run must find unchanged.
#pragma once

#include "base/files.hpp"
#include "base/json.hpp"

namespace trainhost {

/// The size and checksum of a file, or of all files in a folder; null if it is neither.
Json file_identity(const fs::path& path);

/// The same as format 1 took it: from 64 samples of a large file, and null for a folder.
Json sampled_identity(const fs::path& path);

}  // namespace trainhost
