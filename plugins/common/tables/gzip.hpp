// gzip files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainhost::tables {

inline constexpr uint64_t max_unpacked_bytes = uint64_t{8} << 30;

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

/// The content, or its first `most` bytes. Memory grows only as data arrives. A damaged file, or
/// one that unpacks past max_unpacked_bytes, throws an InputError that names `origin`.
std::string gunzip(std::string_view bytes, std::string_view origin, uint64_t most = UINT64_MAX);

}  // namespace trainhost::tables
