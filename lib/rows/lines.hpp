// A text file of any size, as UTF-8 with \n line ends, whole lines at a time.
#pragma once

#include <optional>

#include "base/text.hpp"
#include "lib/rows/compressed.hpp"

namespace trainhost::rows {

inline constexpr size_t max_line_bytes = size_t{1} << 30;

/// Before more than this is held at once, the file is read ahead to see whether it would fit.
inline constexpr size_t max_unmeasured_bytes = size_t{32} << 20;

struct Lines {
  std::string text;  ///< only the file's last line can lack its \n
  int64_t first_number = 1;
};

/// Takes UTF-8 and UTF-16, compressed or not. Anything else throws an InputError that names the
/// line, as does a zero byte unless `takes_zeros`.
class LineReader {
 public:
  explicit LineReader(const std::string& path, bool takes_zeros = false);

  std::optional<Lines> next();
  [[nodiscard]] uint64_t bytes_read() const { return file_.bytes_read(); }

 private:
  [[noreturn]] void refuse_long_line(int64_t number) const;
  void refuse_if_too_long() const;
  bool read_more();
  void check(const Lines& lines) const;

  std::string path_;
  bool takes_zeros_;
  ByteReader file_;
  std::optional<Utf16Decoder> utf16_;
  std::string pending_;  ///< read, and not yet returned
  int64_t line_number_ = 1;
  bool is_measured_ = false;
};

}  // namespace trainhost::rows
