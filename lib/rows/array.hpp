// Arrays of numbers as files store them.
#pragma once

#include <trainhost/dlpack.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost::rows {

struct ElementType {
  uint8_t code = kDLFloat;
  uint8_t bits = 32;

  [[nodiscard]] size_t size() const { return bits / 8; }
  [[nodiscard]] bool is_float() const { return code == kDLFloat || code == kDLBfloat; }
  bool operator==(const ElementType&) const = default;
};
inline constexpr ElementType float32{kDLFloat, 32};
inline constexpr ElementType float64{kDLFloat, 64};
inline constexpr ElementType int64{kDLInt, 64};

/// Row-major and little-endian, with the samples along the first axis.
struct Array {
  std::string origin;  ///< how messages name it
  ElementType type;
  std::vector<int64_t> shape;
  std::string_view bytes;             ///< not necessarily aligned
  std::shared_ptr<const void> owner;  ///< keeps `bytes` alive

  [[nodiscard]] int64_t rows() const { return shape.empty() ? 0 : shape[0]; }
  [[nodiscard]] size_t count() const { return bytes.size() / type.size(); }
  [[nodiscard]] size_t row_length() const { return rows() == 0 ? 0 : count() / rows(); }

  /// Converts the elements from `first` on.
  void copy_to(size_t first, std::span<float> out) const;
  void copy_to(size_t first, std::span<double> out) const;
  void copy_to(size_t first, std::span<int64_t> out) const;

  /// "FILE, row R, column C" of an element, counted from 0 as an array is indexed.
  [[nodiscard]] std::string place(size_t element) const;

  /// Makes a string or a vector the array's bytes.
  template <class Container>
  void own(Container content) {
    auto kept = std::make_shared<const Container>(std::move(content));
    bytes = {reinterpret_cast<const char*>(kept->data()), kept->size() * sizeof(*kept->data())};
    owner = std::move(kept);
  }
};

/// The bytes that a shape needs, or nullopt if no file could hold them.
std::optional<uint64_t> size_in_bytes(ElementType type, std::span<const int64_t> shape);

/// Replaces big-endian bytes with a little-endian copy.
void swap_byte_order(Array& array);

/// Refuses a single number, and an array with no rows or with empty ones.
void require_rows(const Array& array);

/// Refuses NaN, infinity and what float32 cannot hold.
void require_finite(const Array& array);

/// Refuses the first element outside [least, most], with `explain(value)` as the cause.
void require_range(const Array& array, double least, double most,
                   const std::function<std::string(double)>& explain);

}  // namespace trainhost::rows
