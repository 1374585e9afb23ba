// The commands of trainhost-tools. `args` follow the command's name, the result is the exit code,
// and bad usage throws InputError.
#pragma once

#include <string>
#include <vector>

namespace trainhost {

int new_plugin_command(const std::vector<std::string>& args);
int check_plugin_command(const std::vector<std::string>& args);
int status_command(const std::vector<std::string>& args);
int control_command(const std::vector<std::string>& args);
int plugins_command(const std::vector<std::string>& args);
int reference_command(const std::vector<std::string>& args);
int completion_command(const std::vector<std::string>& args);

}  // namespace trainhost
