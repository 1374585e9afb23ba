// A new plugin project, from the templates that are installed with the program.
#pragma once

#include <filesystem>
#include <string>

namespace trainhost {

/// Prints the next steps. Throws InputError for a bad name or a folder that holds something.
void write_plugin_project(const std::filesystem::path& folder, const std::string& language);

}  // namespace trainhost
