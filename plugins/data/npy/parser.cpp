#include "plugins/data/npy/parser.hpp"

#include <fmt/ranges.h>

#include <cstring>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/rows/spelling.hpp"

namespace trainhost::npy {
namespace {

using rows::Array;

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t max_header_bytes = 1 << 16;
constexpr size_t max_axes = 16;

[[noreturn]] void refuse(std::string_view origin, std::string_view cause) {
  throw input_error("{} is not a whole .npy file: {}. Write it again with numpy.save", origin,
                    cause);
}

/// Removes the header, a Python dict as text, from the front of `file`.
std::string_view take_header(std::string_view& file, std::string_view origin) {
  if (file.starts_with("PK")) refuse(origin, "it is an .npz archive of several arrays");
  if (!file.starts_with(magic) || file.size() < magic.size() + 6) {
    refuse(origin, "it does not start with the format's header");
  }
  const int version = static_cast<uint8_t>(file[magic.size()]);
  if (version < 1 || version > 3) refuse(origin, fmt::format("its version {} is unknown", version));
  file.remove_prefix(magic.size() + 2);
  uint32_t size = 0;
  const size_t size_bytes = version == 1 ? 2 : 4;
  std::memcpy(&size, file.data(), size_bytes);  // NOLINT(*-data-usage): sized
  file.remove_prefix(size_bytes);
  if (size > std::min(file.size(), max_header_bytes)) {
    refuse(origin, fmt::format("it claims a header of {} bytes", size));
  }
  const std::string_view header = file.substr(0, size);
  file.remove_prefix(size);
  return header;
}

/// The header from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key, std::string_view origin) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) refuse(origin, fmt::format("its header lacks {}", key));
  return trim(header.substr(colon + 1));
}

/// The part of the dtype in quotes, such as <f4; "" for a structured type.
std::string_view type_text(std::string_view value) {
  if (!value.starts_with('\'') && !value.starts_with('"')) return "";
  return value.substr(1, value.find(value[0], 1) - 1);
}

rows::ElementType parse_type(std::string_view text, std::string_view origin) {
  if (text.size() == 3 && std::string_view("<>|=").find(text[0]) != std::string_view::npos &&
      std::string_view("1248").find(text[2]) != std::string_view::npos) {
    const auto bits = static_cast<uint8_t>(8 * (text[2] - '0'));
    if (text[1] == 'i') return {kDLInt, bits};
    if (text[1] == 'u' || (text[1] == 'b' && bits == 8)) return {kDLUInt, bits};
    if (text[1] == 'f' && bits > 8) return {kDLFloat, bits};
  }
  throw input_error(
      "{} holds {}, not plain numbers. Save integers or floats, as array.astype(\"float32\") gives",
      origin, text.empty() ? "records" : "the type " + rows::quote(text));
}

std::vector<int64_t> parse_shape(std::string_view value, std::string_view origin) {
  const size_t close = value.find(')');
  if (!value.starts_with('(') || close == std::string_view::npos) {
    refuse(origin, "its shape is not a tuple");
  }
  std::vector<int64_t> shape;
  for (const std::string& part : split(value.substr(1, close - 1), ", L")) {  // Python 2 wrote 3L
    const std::optional<int64_t> extent = rows::parse_number<int64_t>(part);
    if (!extent || shape.size() == max_axes) {
      refuse(origin, fmt::format("its shape is not a tuple of up to {} sizes", max_axes));
    }
    shape.push_back(*extent);
  }
  return shape;
}

/// Replaces bytes whose first axis varies fastest, as pandas often leaves them.
void make_row_major(Array& array) {
  const size_t axes = array.shape.size();
  const size_t size = array.type.size();
  if (axes < 2 || array.bytes.empty()) return;
  std::vector<size_t> strides(axes, size);
  for (size_t axis = 1; axis < axes; ++axis)
    strides[axis] = strides[axis - 1] * array.shape[axis - 1];

  std::string ordered(array.bytes.size(), 0);
  std::vector<int64_t> index(axes);
  size_t from = 0;
  for (size_t to = 0; to < ordered.size(); to += size) {
    std::memcpy(&ordered[to], &array.bytes[from], size);
    for (size_t axis = axes; axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < array.shape[axis]) break;
      from -= strides[axis] * array.shape[axis];
      index[axis] = 0;
    }
  }
  array.own(std::move(ordered));
}

}  // namespace

Array parse(std::string_view file, const std::string& origin, std::shared_ptr<const void> owner) {
  const std::string_view header = take_header(file, origin);
  const std::string_view type = type_text(value_of(header, "descr", origin));
  Array array{origin, parse_type(type, origin),
              parse_shape(value_of(header, "shape", origin), origin), file, std::move(owner)};
  const std::optional<uint64_t> size = rows::size_in_bytes(array.type, array.shape);
  if (!size) refuse(origin, fmt::format("its shape {} is impossible", array.shape));
  if (*size != file.size()) {
    refuse(origin, fmt::format("its shape {} needs {} bytes, and it has {}", array.shape, *size,
                               file.size()));
  }
  const std::string_view fortran_order = value_of(header, "fortran_order", origin);
  if (fortran_order.starts_with("True")) {
    make_row_major(array);
  } else if (!fortran_order.starts_with("False")) {
    refuse(origin, "its fortran_order is neither True nor False");
  }
  if (type.starts_with('>')) swap_byte_order(array);
  return array;
}

}  // namespace trainhost::npy
