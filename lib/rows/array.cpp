#include "lib/rows/array.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/errors.hpp"

namespace trainhost::rows {
namespace {

struct Half {
  uint16_t bits;
  explicit operator float() const {
    // Moved into a float's fields, the magnitude is short by the difference of the exponent biases.
    const uint32_t magnitude = (bits & 0x7FFFU) << 13;
    const float value = (bits & 0x7C00) == 0x7C00 ? std::bit_cast<float>(magnitude | 0x7F800000U)
                                                  : std::bit_cast<float>(magnitude) * 0x1p112F;
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

struct BrainFloat {
  uint16_t bits;
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <class Stored, class Out>
void convert(const char* __restrict from, Out* __restrict to, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(&value, from + i * sizeof value, sizeof value);
    if constexpr (std::is_class_v<Stored>) {
      to[i] = static_cast<Out>(static_cast<float>(value));
    } else {
      to[i] = static_cast<Out>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    }
  }
}

template <class Out>
auto converter(ElementType type) -> void (*)(const char*, Out*, size_t) {
  const bool is_signed = type.code == kDLInt;
  if (type.code == kDLBfloat) return convert<BrainFloat, Out>;
  if (type == float32) return convert<float, Out>;
  if (type == float64) return convert<double, Out>;
  if (type.code == kDLFloat) return convert<Half, Out>;
  if (type.bits == 8) return is_signed ? convert<int8_t, Out> : convert<uint8_t, Out>;
  if (type.bits == 16) return is_signed ? convert<int16_t, Out> : convert<uint16_t, Out>;
  if (type.bits == 32) return is_signed ? convert<int32_t, Out> : convert<uint32_t, Out>;
  return is_signed ? convert<int64_t, Out> : convert<uint64_t, Out>;
}

}  // namespace

void Array::copy_to(size_t first, std::span<float> out) const {
  converter<float>(type)(bytes.data() + first * type.size(), out.data(), out.size());
}

void Array::copy_to(size_t first, std::span<double> out) const {
  converter<double>(type)(bytes.data() + first * type.size(), out.data(), out.size());
}

void Array::copy_to(size_t first, std::span<int64_t> out) const {
  converter<int64_t>(type)(bytes.data() + first * type.size(), out.data(), out.size());
}

std::string Array::place(size_t element) const {
  std::string text = fmt::format("{}, row {}", origin, element / row_length());
  if (shape.size() > 1) text += fmt::format(", column {}", element % row_length());
  return text + " (counting from 0)";
}

std::optional<uint64_t> size_in_bytes(ElementType type, std::span<const int64_t> shape) {
  auto size = static_cast<int64_t>(type.size());
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(size, extent, &size)) return std::nullopt;
  }
  return size;
}

void swap_byte_order(Array& array) {
  const size_t size = array.type.size();
  if (size == 1) return;
  std::string swapped(array.bytes);
  for (size_t at = 0; at < swapped.size(); at += size) {
    std::reverse(swapped.data() + at, swapped.data() + at + size);
  }
  array.own(std::move(swapped));
}

void require_rows(const Array& array) {
  if (!array.shape.empty() && array.count() > 0) return;
  throw input_error(
      "{} has the shape {}, so it holds no samples. Save one sample for each index of the first "
      "axis",
      array.origin, array.shape);
}

void require_finite(const Array& array) {
  if (!array.type.is_float()) return;
  require_range(array, -FLT_MAX, FLT_MAX, [](double value) {
    return fmt::format("{} is not a finite float32 number. Fill it in, or remove the row", value);
  });
}

void require_range(const Array& array, double least, double most,
                   const std::function<std::string(double)>& explain) {
  std::array<double, 1024> chunk{};
  for (size_t first = 0; first < array.count(); first += chunk.size()) {
    const std::span values(chunk.data(), std::min(chunk.size(), array.count() - first));
    array.copy_to(first, values);
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i]) || values[i] < least || values[i] > most) {
        throw input_error("{}: {}", array.place(first + i), explain(values[i]));
      }
    }
  }
}

}  // namespace trainhost::rows
