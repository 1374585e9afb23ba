#include "lib/tables/gzip.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <trainhost/cpp/error.hpp>

#define ZLIB_CONST
#include <zlib.h>

namespace trainhost::tables {
namespace {

/// Hands `take` the first `most` bytes of the content, a piece at a time.
void unpack(std::string_view bytes, std::string_view origin, uint64_t most,
            const std::function<void(std::string_view)>& take) {
  constexpr uint64_t chunk = 1 << 18;
  constexpr int gzip_header = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + gzip_header) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);

  std::string piece(std::min(chunk, most), '\0');
  while (most > 0) {
    const size_t offered = std::min<uint64_t>(bytes.size(), chunk);
    const size_t room = std::min(chunk, most);
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());  // NOLINT(*-data-usage): sized
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = room;
    const int status = inflate(&stream, Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    most -= room - stream.avail_out;
    take({piece.data(), room - stream.avail_out});

    if (status == Z_STREAM_END) {
      if (bytes.find_first_not_of('\0') == std::string_view::npos) break;
      inflateReset(&stream);  // archives may be joined end to end
    } else if (status != Z_OK) {
      throw InputError(fmt::format("{} is not a whole gzip file: {}. Copy or download it again",
                                   origin, stream.msg != nullptr ? stream.msg : "it is cut short"));
    }
  }
}

}  // namespace

uint64_t max_unpacked_bytes() {
  const uint64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(uint64_t{8} << 30, memory / 2);
}

std::string gunzip(std::string_view bytes, std::string_view origin, uint64_t most, uint64_t limit) {
  // A small file is unpacked once. A larger one is measured first, and then unpacked again.
  const uint64_t small = limit / 64;
  std::string content;
  uint64_t size = 0;
  unpack(bytes, origin, most, [&](std::string_view piece) {
    size += piece.size();
    if (size <= small) content += piece;
    if (size <= limit) return;
    throw InputError(fmt::format("{} unpacks to more than {:.3g} GiB. Unpack it with gunzip first",
                                 origin, limit / 0x1p30));
  });
  if (size <= small) return content;
  content.clear();
  content.reserve(size);
  unpack(bytes, origin, size, [&](std::string_view piece) { content += piece; });
  return content;
}

}  // namespace trainhost::tables
