// Reads a text file of any size as UTF-8 with \n line ends, whole lines at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/rows/gzip.hpp"

namespace trainhost::rows {

inline constexpr size_t max_line_bytes = size_t{1} << 30;

/// Before more than this is held at once, the file is read ahead to see whether it would fit.
inline constexpr size_t max_unmeasured_bytes = size_t{32} << 20;

/// Turns \r\n and \r into \n.
void unify_line_ends(std::string& text);

struct Lines {
  std::string text;  ///< only the file's last line can lack its \n
  int64_t first_number = 1;
};

/// Takes UTF-8 and UTF-16, gzipped or not, with \n, \r\n or \r. Anything else throws an InputError
/// that names the line.
class LineReader {
 public:
  explicit LineReader(const std::string& path);

  std::optional<Lines> next();
  [[nodiscard]] uint64_t bytes_read() const { return file_.bytes_read(); }

 private:
  bool read_more();
  void decode_start();
  void refuse_if_too_long() const;
  [[noreturn]] void refuse_long_line(int64_t number) const;
  void check(const Lines& lines) const;

  std::string path_;
  ByteReader file_;
  std::string pending_;  ///< read, and not yet returned
  std::string decoded_;  ///< a whole UTF-16 file, which then stands in for `file_`
  size_t decoded_offset_ = 0;
  int64_t line_number_ = 1;
  bool is_utf16_ = false;
  bool is_measured_ = false;
};

}  // namespace trainhost::rows
