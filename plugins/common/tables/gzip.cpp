#include "plugins/common/tables/gzip.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <trainhost/cpp/error.hpp>

#define ZLIB_CONST
#include <zlib.h>

namespace trainhost::tables {

std::string gunzip(std::string_view bytes, std::string_view origin, uint64_t most) {
  constexpr uint64_t chunk = 1 << 18;
  constexpr int gzip_header = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + gzip_header) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);

  std::string content;
  while (content.size() < most) {
    if (content.size() > max_unpacked_bytes) {
      throw InputError(fmt::format("{} unpacks to more than {} GiB. Unpack it with gunzip first",
                                   origin, max_unpacked_bytes >> 30));
    }
    const size_t filled = content.size();
    content.resize(filled + std::min(chunk, most - filled));
    const size_t offered = std::min<uint64_t>(bytes.size(), chunk);
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());  // NOLINT(*-data-usage): sized
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(content.data() + filled);
    stream.avail_out = content.size() - filled;
    const int status = inflate(&stream, Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    content.resize(content.size() - stream.avail_out);

    if (status == Z_STREAM_END) {
      if (bytes.find_first_not_of('\0') == std::string_view::npos) break;
      inflateReset(&stream);  // archives may be joined end to end
    } else if (status != Z_OK) {
      throw InputError(fmt::format("{} is not a whole gzip file: {}. Copy or download it again",
                                   origin, stream.msg != nullptr ? stream.msg : "it is cut short"));
    }
  }
  return content;
}

}  // namespace trainhost::tables
