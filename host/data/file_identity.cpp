#include "host/data/file_identity.hpp"

#include <set>

#include "base/manifest.hpp"

namespace trainhost {
namespace {

/// Hidden files and runs' own folders come and go without changing the data.
std::set<fs::path> files_under(const fs::path& folder) {
  std::set<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.') ||
        (entry->is_directory() && fs::exists(entry->path() / ".lock"))) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      files.insert(entry->path());
    }
  }
  return files;
}

Json to_json(const Fingerprint& print) { return {{"size", print.size}, {"crc32c", print.crc32c}}; }

}  // namespace

Json file_identity(const fs::path& path) {
  std::error_code unreadable;
  if (fs::is_regular_file(path, unreadable)) return to_json(Fingerprint::of_file(path));
  if (!fs::is_directory(path, unreadable)) return nullptr;
  Fingerprint print;
  for (const fs::path& file : files_under(path))
    print.extend(
        dump_json({file.lexically_relative(path).string(), to_json(Fingerprint::of_file(file))}));
  return to_json(print);
}

Json sampled_identity(const fs::path& path) {
  constexpr size_t sample = 1 << 20;
  constexpr size_t samples = 64;
  if (!fs::is_regular_file(path)) return nullptr;
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  Fingerprint print;
  for (size_t first = 0; first < bytes.size(); first += std::max(sample, bytes.size() / samples)) {
    print.extend(bytes.substr(first, sample));
    file.evict(bytes.substr(first, sample));
  }
  return to_json({bytes.size(), print.crc32c});
}

}  // namespace trainhost
