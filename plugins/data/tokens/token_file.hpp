#pragma once

#include <cstdint>
#include <string_view>

namespace trainhost {

/// The tokens in a file, as little-endian unsigned integers.
struct TokenFile {
  std::string_view bytes;
  size_t width = 2;

  /// Reads llm.c's header if there is one. `width` is what the user said, or 0; a file without a
  /// header then has nanoGPT's 2 bytes.
  static TokenFile parse(std::string_view file, size_t width, std::string_view origin);

  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(bytes.size() / width); }
  [[nodiscard]] TokenFile part(int64_t first, int64_t count) const {
    return {bytes.substr(first * width, count * width), width};
  }
  void copy_to(int64_t* ids) const;
};

}  // namespace trainhost
