// The program's commands. Each takes the words after its name and returns the exit code.
#pragma once

#include <string>
#include <vector>

namespace trainhost {

int run_command(const std::vector<std::string>& args);
int flush_command(const std::vector<std::string>& args);
int plugins_command(const std::vector<std::string>& args);
int completion_command(const std::vector<std::string>& args);
int reference_command(const std::vector<std::string>& args);

/// What --version prints.
std::string version_text();

}  // namespace trainhost
