// What may and may not differ between a checkpoint's run and the attempt that resumes it.
#pragma once

#include "host/loop/run.hpp"

namespace trainhost {

/// Size and checksum, or null for what is no file. A large file is sampled, so that starting stays
/// quick.
Json file_identity(const fs::path& path);

/// What a resumed run must find unchanged, besides its settings. Worked out once.
Json data_identity(const Run& run);

/// Refuses the changes that a run cannot survive, and lists the others.
void compare_settings(const Run& run, const Json& identity, const Json& saved,
                      const fs::path& checkpoint);

/// For a run that has ended: names the settings that differ from those it was trained with.
void warn_of_late_changes(const Json& trained, const Json& now);

}  // namespace trainhost
