#include "base/system_memory.hpp"

#include <fstream>

#include "base/files.hpp"

namespace trainhost {
namespace {

int64_t number_in_file(const char* path, const std::string& after = "") {
  std::ifstream file(path);
  for (std::string word; word != after && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? number : INT64_MAX >> 10;
}

}  // namespace

int64_t available_memory(int processes) {
  int64_t available = number_in_file("/proc/meminfo", "MemAvailable:") << 10;
  // A container's or a Slurm job's limit may be set at any level above this process.
  const int64_t resident = number_in_file("/proc/self/status", "VmRSS:") << 10;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (fs::path group = fs::path(line.substr(line.rfind(':') + 1)).relative_path();;
         group = group.parent_path()) {
      const fs::path limit = root / group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes");
      available = std::min(available, number_in_file(limit.c_str()) - resident * processes);
      if (group.empty()) break;
    }
  }
  return available;
}

}  // namespace trainhost
