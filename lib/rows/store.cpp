#include "lib/rows/store.hpp"

#include <crc32c/crc32c.h>
#include <fmt/format.h>

#include <algorithm>
#include <trainhost/cpp/error.hpp>

#include "lib/cache/cache.hpp"

namespace trainhost::rows {
namespace {

/// Raise it whenever the same input would be stored differently. Older folders are then rebuilt.
constexpr int store_format = 1;

constexpr size_t piece_bytes = size_t{4} << 20;

/// Each takes one of the job's descriptors, and what copies over a store rewrites these too.
constexpr size_t most_watched_files = 32;

std::string stream_name(size_t stream) {
  return fmt::format("{}.{}", stream / 2, stream % 2 == 0 ? "values" : "ends");
}

/// A file below this size is converted in a moment, and would only litter the cache.
constexpr uintmax_t smallest_cached_bytes = uintmax_t{128} << 10;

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

bool PageBudget::is_spent_after(size_t bytes) {
  // A fault maps the neighbouring pages too.
  constexpr size_t mapped_around = size_t{64} << 10;
  spent_ += std::min(bytes, piece_bytes) + mapped_around;
  if (spent_ < 2 * piece_bytes) return false;
  spent_ = 0;
  return true;
}

std::unique_ptr<Store> Store::open(const fs::path& folder, const Json& key) {
  try {
    const Json manifest = read_json_file(folder / "manifest.json");
    if (manifest.at("format") != store_format || manifest.at("key") != key) return nullptr;
    auto store = std::make_unique<Store>();
    store->facts_ = manifest.at("facts");
    for (const Json& stream : manifest.at("streams")) {
      const fs::path path = folder / stream_name(store->files_.size());
      DataFile& file = *store->files_.emplace_back(std::make_shared<DataFile>(path));
      if (store->files_.size() > most_watched_files) file.stop_watching();
      if (stream.at("size") != file.bytes().size() || stream.at("crc32c") != file.checksum()) {
        return nullptr;
      }
      store->streams_.push_back(file.bytes());
    }
    return store;
  } catch (const InputError&) {
    return nullptr;
  } catch (const Json::exception&) {
    return nullptr;
  }
}

int64_t Store::rows() const { return streams_.at(1).size() / sizeof(uint64_t); }

std::string_view Store::raw(size_t column, int64_t row, int64_t count) {
  if (row < 0 || count < 1 || row + count > rows()) {
    throw Error(fmt::format("row {} was asked for, of {}", row, rows()));
  }
  const auto* ends = reinterpret_cast<const uint64_t*>(streams_.at(2 * column + 1).data());
  const uint64_t begin = row == 0 ? 0 : ends[row - 1];
  const std::string_view bytes = streams_[2 * column].substr(begin, ends[row + count - 1] - begin);
  if (budget_.is_spent_after(count == 1 ? bytes.size() : 0)) {
    for (const std::shared_ptr<DataFile>& file : files_) {
      if (file->bytes().size() > piece_bytes) file->evict(file->bytes());
    }
  }
  return bytes;
}

void StoreWriter::Stream::write(std::string_view bytes) {
  written.extend(bytes);
  if (file) {
    file->write(bytes);
  } else {
    memory += bytes;
  }
}

StoreWriter::StoreWriter(size_t columns, std::optional<fs::path> folder)
    : folder_(std::move(folder)), streams_(2 * columns) {
  for (size_t i = 0; i < streams_.size(); ++i) {
    if (folder_) streams_[i].file.emplace(*folder_ / stream_name(i));
    // Off the string's own inline buffer, which is not aligned for every element.
    streams_[i].memory.reserve(64);
  }
}

void StoreWriter::append(size_t column, ColumnPart part) {
  Stream& values = streams_[2 * column];
  for (uint64_t& end : part.ends) end += values.written.size;
  values.write(part.values);
  streams_[2 * column + 1].write(
      {reinterpret_cast<const char*>(part.ends.data()), part.ends.size() * sizeof(uint64_t)});
}

std::unique_ptr<Store> StoreWriter::finish(const Json& key, Json facts) {
  if (!folder_) {
    auto store = std::make_unique<Store>();
    store->facts_ = std::move(facts);
    for (Stream& stream : streams_) store->memory_.push_back(std::move(stream.memory));
    store->streams_.assign(store->memory_.begin(), store->memory_.end());
    return store;
  }
  Json manifest = {{"format", store_format}, {"key", key}, {"facts", std::move(facts)}};
  for (Stream& stream : streams_) {
    stream.file->finish();
    manifest["streams"].push_back(
        {{"size", stream.written.size}, {"crc32c", stream.written.crc32c}});
  }
  write_file_atomically(*folder_ / "manifest.json", dump_json(manifest, 1));
  std::unique_ptr<Store> store = Store::open(*folder_, key);
  if (!store) {
    throw Error(fmt::format(
        "{} does not read back as it was written. Set cache_dir to a folder on another disk",
        folder_->string()));
  }
  return store;
}

std::unique_ptr<Store> cached_store(const Host& host, const DataFile& data, const Json& settings,
                                    const BuildStore& build) {
  const fs::path& file = data.path();
  const Value overwrite = host.argument("overwrite_cache");
  if (data.bytes().size() < smallest_cached_bytes) return build(std::nullopt, {});

  // The name leaves the content out, so that an edited file does not leave its old store behind.
  const std::string purpose = dump_json({fs::canonical(file).string(), settings});
  const fs::path entry =
      cache_folder(host) / "trainhost" / "rows" /
      fmt::format("{:.60}-{:08x}", file.filename().string(), crc32c::Crc32c(purpose));
  const Json key = {{"purpose", purpose},
                    {"content", {data.bytes().size(), data.checksum()}},
                    {"changed", data.change_time()}};
  const auto reuse = [&] {
    return overwrite.is_set() && overwrite.boolean() ? nullptr : Store::open(entry, key);
  };

  FileDescriptor lock;
  try {
    lock = wait_for_lock(entry.string() + ".lock", host);
  } catch (const Error& error) {
    if (auto store = reuse()) return store;  // from a cache that is shared read-only
    host.warn(fmt::format(
        "{}. The rows are kept in memory; set cache_dir to a folder that you can write to",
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
