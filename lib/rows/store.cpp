#include "lib/rows/store.hpp"

#include <crc32c/crc32c.h>
#include <fmt/format.h>

#include <algorithm>
#include <trainhost/cpp/error.hpp>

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

uint32_t extend(uint32_t checksum, std::string_view bytes) {
  return crc32c::Extend(checksum, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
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
  size += bytes.size();
  if (file) {
    checksum = extend(checksum, bytes);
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
  for (uint64_t& end : part.ends) end += values.size;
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
    manifest["streams"].push_back({{"size", stream.size}, {"crc32c", stream.checksum}});
  }
  write_file_atomically(*folder_ / "manifest.json", dump_json(manifest, 1));
  std::unique_ptr<Store> store = Store::open(*folder_, key);
  if (!store) {
    throw Error(
        fmt::format("{} does not read back as it was written. Set cache_dir to a folder on "
                    "another disk",
                    folder_->string()));
  }
  return store;
}

}  // namespace trainhost::rows
