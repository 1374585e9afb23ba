#include "lib/rows/gzip.hpp"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/files.hpp"

namespace trainhost::rows {

ByteReader::ByteReader(std::string path) : path_(std::move(path)), file_(nullptr, gzclose) {
  static_cast<void>(MappedFile(path_));  // explains a missing file, a folder or a pipe
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (!file_) throw_system_error("read", path_);
}

bool ByteReader::append_to(std::string& out, size_t most) {
  const size_t before = out.size();
  out.resize(before + std::min(most, read_piece_bytes));
  const int count = gzread(file_.get(), out.data() + before, out.size() - before);
  int status = Z_OK;
  std::string_view cause = gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw input_error("cannot read {}", cause);
  if (status != Z_OK) {
    if (cause.starts_with(path_)) cause.remove_prefix(path_.size() + 2);
    throw input_error("{} is not a whole gzip file: {}. Copy or download it again", path_, cause);
  }
  out.resize(before + count);
  return count > 0;
}

uint64_t ByteReader::bytes_read() const { return gzoffset(file_.get()); }

uint64_t unpacked_size(const std::string& path, uint64_t most) {
  ByteReader reader(path);
  uint64_t size = 0;
  for (std::string piece; reader.append_to(piece, most - size); piece.clear()) size += piece.size();
  return size;
}

uint64_t max_unpacked_bytes() {
  const uint64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(uint64_t{8} << 30, memory / 2);
}

std::string gunzip(const std::string& path, uint64_t most, uint64_t limit) {
  ByteReader reader(path);
  std::string content;
  bool is_measured = false;
  while (reader.append_to(content, most - content.size())) {
    // Measuring unpacks the file once more, which a small one is spared.
    if (is_measured || content.size() <= limit / 64) continue;
    is_measured = true;
    const uint64_t size = unpacked_size(path, std::min(most, limit + 1));
    if (size > limit) {
      throw input_error("{} unpacks to more than {:.3g} GiB. Unpack it with gunzip first", path,
                        limit / 0x1p30);
    }
    most = std::min(most, size + 1);
    content.reserve(most);
  }
  return content;
}

}  // namespace trainhost::rows
