#include "plugins/data/idx/parser.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <trainhost/cpp/error.hpp>

#include "lib/tables/gzip.hpp"

namespace trainhost::idx {
namespace {

using tables::Array;

constexpr size_t max_axes = 16;
constexpr size_t word = 4;

[[noreturn]] void refuse(std::string_view origin, std::string_view cause) {
  throw InputError(
      fmt::format("{} is not a whole IDX file: {}. Copy or download it again", origin, cause));
}

tables::ElementType element_type(uint8_t code, std::string_view origin) {
  switch (code) {
    case 0x08: return {kDLUInt, 8};
    case 0x09: return {kDLInt, 8};
    case 0x0B: return {kDLInt, 16};
    case 0x0C: return {kDLInt, 32};
    case 0x0D: return tables::float32;
    case 0x0E: return tables::float64;
    default: refuse(origin, fmt::format("0x{:02X} is not one of the format's types", code));
  }
}

/// The array's type and shape, without its bytes.
Array parse_header(std::string_view file, const std::string& origin) {
  if (file.size() < word || file[0] != 0 || file[1] != 0) {
    refuse(origin, "it does not start with the format's header");
  }
  Array array{origin, element_type(file[2], origin)};
  const size_t axes = static_cast<uint8_t>(file[3]);
  if (axes > max_axes)
    refuse(origin, fmt::format("it claims {} axes, and {} is the limit", axes, max_axes));
  if (file.size() < word * (1 + axes)) refuse(origin, "it ends inside its header");
  for (size_t axis = 0; axis < axes; ++axis) {
    int64_t extent = 0;
    for (const char byte : file.substr(word * (1 + axis), word)) {
      extent = extent << 8 | static_cast<uint8_t>(byte);
    }
    array.shape.push_back(extent);
  }
  return array;
}

}  // namespace

Array parse(std::string_view file, const std::string& origin, std::shared_ptr<const void> owner) {
  const bool is_packed = tables::is_gzip(file);
  Array array = is_packed
                    ? parse_header(tables::gunzip(file, origin, word * (1 + max_axes)), origin)
                    : parse_header(file, origin);
  const size_t header_size = word * (1 + array.shape.size());
  const std::optional<uint64_t> size = tables::size_in_bytes(array.type, array.shape);
  if (!size) refuse(origin, fmt::format("its shape {} is impossibly large", array.shape));

  if (is_packed) {
    array.own(tables::gunzip(file, origin, header_size + *size + 1));  // one more shows a surplus
  } else {
    array.bytes = file;
    array.owner = std::move(owner);
  }
  array.bytes.remove_prefix(header_size);
  if (array.bytes.size() != *size) {
    refuse(origin,
           fmt::format("its shape {} needs {} bytes, and it has {}", array.shape, *size,
                       array.bytes.size() > *size ? "more" : std::to_string(array.bytes.size())));
  }
  swap_byte_order(array);
  return array;
}

}  // namespace trainhost::idx
