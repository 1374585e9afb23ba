#include "plugins/common/text/store_cache.hpp"

#include <crc32c/crc32c.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "plugins/common/cache/cache.hpp"

namespace trainhost::rows {
namespace {

/// A file below this size is converted in a moment, and would only litter the cache.
constexpr uintmax_t smallest_cached_bytes = uintmax_t{128} << 10;

/// Unlike the modification time, the change time cannot be set back.
Json change_time(const fs::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) throw_system_error("read", file);
  return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

std::unique_ptr<Store> build_into(const fs::path& entry, const Json& key, const BuildStore& build) {
  const fs::path partial = entry.string() + ".partial";
  fs::remove_all(partial);
  fs::remove_all(entry);  // another run that has it mapped keeps its pages
  fs::create_directory(partial);
  try {
    std::unique_ptr<Store> store = build(partial, key);
    fs::rename(partial, entry);
    return store;
  } catch (...) {
    std::error_code keep_the_first_error;
    fs::remove_all(partial, keep_the_first_error);
    throw;
  }
}

}  // namespace

Json content_mark(const fs::path& file) {
  if (!fs::exists(file)) return nullptr;
  const MappedFile mapped(file);
  return {mapped.bytes().size(), checksum_of(mapped, size_t{32} << 20)};
}

std::unique_ptr<Store> cached_store(const Host& host, const fs::path& file, const Json& settings,
                                    const BuildStore& build) {
  const Value overwrite = host.argument("overwrite_cache");
  const Value chosen = host.argument("cache_dir");
  if (fs::file_size(file) < smallest_cached_bytes) return build(std::nullopt, {});

  // The name leaves the content out, so that an edited file does not leave its old store behind.
  const std::string purpose = dump_json({fs::canonical(file).string(), settings});
  const fs::path root = chosen.is_set() ? expand_home(chosen.text()) : user_cache_folder();
  const fs::path entry =
      root / "trainhost" / "rows" /
      fmt::format("{:.60}-{:08x}", file.filename().string(), crc32c::Crc32c(purpose));
  const Json key = {
      {"purpose", purpose}, {"content", content_mark(file)}, {"changed", change_time(file)}};
  const auto reuse = [&] {
    return overwrite.is_set() && overwrite.boolean() ? nullptr : Store::open(entry, key);
  };

  FileDescriptor lock;
  try {
    lock = wait_for_lock(entry.string() + ".lock", host);
  } catch (const Error& error) {
    if (auto store = reuse()) return store;  // from a cache that is shared read-only
    host.warn(
        fmt::format("{}. The rows are kept in memory; set cache_dir to a folder that you can "
                    "write to",
                    error.what()));
    return build(std::nullopt, key);
  }
  if (auto store = reuse()) {
    host.info(fmt::format("{}: using the cache {}", file.string(), entry.string()));
    return store;
  }
  host.info(fmt::format("{}: converting it into {}", file.string(), entry.string()));
  return build_into(entry, key, build);
}

}  // namespace trainhost::rows
