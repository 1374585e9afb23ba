// The protobuf wire format, for writing. TensorBoard and W&B need a dozen small messages, and
// libprotobuf in a plugin would have to agree with whichever copy LibTorch brought.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace trainhost {

/// A message under construction. Every call writes its field, even one that is zero or empty;
/// repeat a call for a repeated field.
///
///   Protobuf().float64(1, time).message(5, Protobuf().text(1, tag)).bytes()
class Protobuf {
 public:
  /// int32, int64, uint32, uint64, bool and enum.
  Protobuf& integer(uint32_t field, int64_t value) {
    key(field, WireType::varint);
    varint(static_cast<uint64_t>(value));
    return *this;
  }
  Protobuf& float32(uint32_t field, float value) {
    key(field, WireType::fixed32);
    fixed(value);
    return *this;
  }
  Protobuf& float64(uint32_t field, double value) {
    key(field, WireType::fixed64);
    fixed(value);
    return *this;
  }
  /// string and bytes.
  Protobuf& text(uint32_t field, std::string_view value) {
    key(field, WireType::delimited);
    varint(value.size());
    bytes_ += value;
    return *this;
  }
  Protobuf& message(uint32_t field, const Protobuf& value) { return text(field, value.bytes_); }
  Protobuf& packed(uint32_t field, std::span<const double> values) {
    return text(field, {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  /// Empties the message and keeps its memory.
  Protobuf& clear() {
    bytes_.clear();
    return *this;
  }

 private:
  static_assert(std::endian::native == std::endian::little);
  enum class WireType : uint32_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

  void key(uint32_t field, WireType type) { varint(field << 3 | static_cast<uint32_t>(type)); }
  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }
  template <class Number>
  void fixed(Number value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  std::string bytes_;
};

}  // namespace trainhost
