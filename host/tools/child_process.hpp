// Running a program with a time limit.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace trainhost {

struct ChildResult {
  int exit_code = -1;
  std::string accident;  ///< a crash or the time limit, in words; "" if it exited
};

/// Spawns, since a forked copy of a process with threads is unsafe. Both outputs go to `log`.
ChildResult run_child(const std::filesystem::path& program, std::vector<std::string> args,
                      std::vector<std::string> environment, const std::filesystem::path& log,
                      double timeout_seconds);

}  // namespace trainhost
