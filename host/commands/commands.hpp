// The program's commands. Each takes the words after its name and returns the exit code.
#pragma once

#include <string>
#include <vector>

#include "host/config/command_line.hpp"

namespace trainhost {

int run_command(const std::vector<std::string>& args);
int flush_command(const std::vector<std::string>& args);
int plugins_command(const std::vector<std::string>& args);
int completion_command(const std::vector<std::string>& args);
int reference_command(const std::vector<std::string>& args);

/// What flush does. Unless that is all that was asked, each plugin keeps its on_error.
int send_unsent(const CommandLine& line, bool is_all_that_was_asked);

/// What --version prints.
std::string version_text();

}  // namespace trainhost
