#include "token_file.hpp"

#include <algorithm>
#include <cstring>

#include "base/errors.hpp"

namespace trainhost {
namespace {

// llm.c's header is 256 int32: a magic number, a version and the number of tokens.
constexpr size_t header_bytes = 1024;
constexpr uint32_t gpt2_magic = 20240520;
constexpr uint32_t llama3_magic = 20240801;
constexpr uint32_t evaluation_magic = 20240522;

template <class Integer>
Integer integer_at(std::string_view bytes, size_t index) {
  Integer value = 0;
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

std::string_view after_header(std::string_view file, size_t width, uint32_t version,
                              std::string_view origin) {
  if (file.size() < header_bytes) {
    throw input_error("{} ends inside its llm.c header. Copy it again", origin);
  }
  if (integer_at<uint32_t>(file, 1) != version) {
    throw input_error("{} has version {} of llm.c's format, and only {} is known", origin,
                      integer_at<uint32_t>(file, 1), version);
  }
  const uint64_t count = integer_at<uint32_t>(file, 2);
  if (file.size() != header_bytes + count * width) {
    throw input_error(
        "{} should have {} bytes for the {} tokens of its header, and has {}. Copy it again",
        origin, header_bytes + count * width, count, file.size());
  }
  return file.substr(header_bytes);
}

/// Read as uint16, wider integers have zero at every other place, or nearly always.
bool looks_wider(std::string_view file) {
  const size_t pairs = std::min<size_t>(file.size() / 4, 4096);
  size_t small_halves = 0;
  size_t small_others = 0;
  for (size_t pair = 0; pair < pairs; ++pair) {
    small_others += integer_at<uint16_t>(file, 2 * pair) == 0;
    small_halves += integer_at<uint16_t>(file, 2 * pair + 1) == 0;
  }
  return pairs >= 8 && small_halves > small_others + pairs / 3;
}

}  // namespace

rows::Array parse_tokens(std::string_view file, size_t width, const std::string& origin) {
  const uint32_t magic = file.size() < 4 ? 0 : integer_at<uint32_t>(file, 0);
  if (magic == gpt2_magic || magic == llama3_magic) {
    const size_t stated = magic == gpt2_magic ? 2 : 4;
    file = after_header(file, stated, magic == gpt2_magic ? 1 : 7, origin);
    if (width != 0 && width != stated)
      throw input_error("the header of {} says uint{}. Remove data.dtype", origin, 8 * stated);
    width = stated;
  } else if (magic == evaluation_magic || file.starts_with("\x93NUMPY") ||
             file.starts_with("PK\3\4")) {
    throw input_error(
        "{} is {}, not a stream of tokens. Write the ids with NumPy's tofile", origin,
        magic == evaluation_magic ? "an llm.c multiple-choice file" : "a NumPy or PyTorch archive");
  }
  if (width == 0 && looks_wider(file)) {
    throw input_error(
        "{} has no header and looks wider than nanoGPT's uint16. Set data.dtype to uint32 or "
        "uint64, or to uint16 if that is right",
        origin);
  }
  width = width == 0 ? 2 : width;
  if (file.size() % width != 0) {
    throw input_error(
        "{} has {} bytes, which is no whole number of uint{} tokens. Check data.dtype, or copy it "
        "again",
        origin, file.size(), 8 * width);
  }
  return {origin,
          {kDLUInt, static_cast<uint8_t>(8 * width)},
          {static_cast<int64_t>(file.size() / width)},
          file};
}

}  // namespace trainhost
