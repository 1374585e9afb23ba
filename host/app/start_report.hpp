// What a run says before its first step.
#pragma once

#include "host/app/components.hpp"

namespace trainhost {

/// What --version prints.
std::string version_text();

void print_plan(const Settings& settings, const Components& parts);

/// Warns of each key with all these traits that the user changed and no plugin read.
void warn_of_unread_keys(const Settings& settings, const PublishedValue& arguments,
                         uint32_t traits);

/// The lines that open each process's part of the log file. They hold no secret.
std::string log_head(const CommandLine& line, const Json& public_settings,
                     const ModelSource& source);
/// Whether the file is another program's, as when the user redirects the console to it. It says so.
bool is_log_taken(const fs::path& file);

}  // namespace trainhost
