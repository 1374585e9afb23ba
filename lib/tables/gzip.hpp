// gzip files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainhost::tables {

/// 8 GiB, or half of the machine's memory if that is less.
uint64_t max_unpacked_bytes();

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

/// The content, or its first `most` bytes. A damaged file, or one that unpacks past `limit`, throws
/// an InputError that names `origin`, having taken only a small part of `limit` in memory.
std::string gunzip(std::string_view bytes, std::string_view origin, uint64_t most = UINT64_MAX,
                   uint64_t limit = max_unpacked_bytes());

}  // namespace trainhost::tables
