#include "lib/rows/store_cache.hpp"

#include <crc32c/crc32c.h>
#include <fmt/format.h>

#include "lib/cache/cache.hpp"

namespace trainhost::rows {
namespace {

/// A file below this size is converted in a moment, and would only litter the cache.
constexpr uintmax_t smallest_cached_bytes = uintmax_t{128} << 10;

Json mark_of(const DataFile& file) { return {file.bytes().size(), file.checksum()}; }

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
  return fs::exists(file) ? mark_of(DataFile(file)) : Json();
}

std::unique_ptr<Store> cached_store(const Host& host, const DataFile& data, const Json& settings,
                                    const BuildStore& build) {
  const fs::path& file = data.path();
  const Value overwrite = host.argument("overwrite_cache");
  const Value chosen = host.argument("cache_dir");
  if (data.bytes().size() < smallest_cached_bytes) return build(std::nullopt, {});

  // The name leaves the content out, so that an edited file does not leave its old store behind.
  const std::string purpose = dump_json({fs::canonical(file).string(), settings});
  const fs::path root =
      chosen.is_set() ? fs::path(expand_home(chosen.text())) : user_cache_folder();
  const fs::path entry =
      root / "trainhost" / "rows" /
      fmt::format("{:.60}-{:08x}", file.filename().string(), crc32c::Crc32c(purpose));
  const Json key = {
      {"purpose", purpose}, {"content", mark_of(data)}, {"changed", data.change_time()}};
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
