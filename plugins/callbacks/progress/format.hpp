// Numbers, times and colours for people to read.
#pragma once

#include <string>
#include <string_view>

#include "base/wording.hpp"

namespace trainhost::progress {

/// What the output can show.
struct Style {
  size_t width = 0;  ///< 0 if it is no terminal
  bool color = false;
  bool unicode = true;

  [[nodiscard]] std::string dim(std::string_view text) const { return paint("2", text); }
  [[nodiscard]] std::string bold(std::string_view text) const { return paint("1", text); }
  [[nodiscard]] std::string red(std::string_view text) const { return paint("31", text); }
  [[nodiscard]] std::string green(std::string_view text) const { return paint("32", text); }
  [[nodiscard]] std::string cyan(std::string_view text) const { return paint("36", text); }

 private:
  [[nodiscard]] std::string paint(std::string_view code, std::string_view text) const;
};

/// The columns that text takes, without its colour codes.
size_t columns(std::string_view text);

/// "0.0123" or "1.2e-5": of one width, so that a column of losses lines up.
std::string format_number(double value);
/// "4.1k steps/s", "12.5 steps/s", "3.20 s/step".
std::string format_rate(double steps_per_second);

}  // namespace trainhost::progress
