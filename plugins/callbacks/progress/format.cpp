#include "plugins/callbacks/progress/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainhost::progress {

std::string Style::paint(std::string_view code, std::string_view text) const {
  if (!color || text.empty()) return std::string(text);
  return std::string("\x1b[").append(code).append("m").append(text).append("\x1b[0m");
}

size_t columns(std::string_view text) {
  size_t count = 0;
  bool in_code = false;
  for (const char byte : text) {
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (byte == '\x1b') in_code = true;
    if (!in_code && !continues_character) ++count;
    if (byte == 'm') in_code = false;
  }
  return count;
}

std::string format_number(double value) {
  const double size = std::abs(value);
  if (std::isnan(value)) return "nan";
  if (size >= 1e15 || (size > 0 && size < 1e-3)) {
    std::string text = fmt::format("{:.1e}", value);
    if (text[text.size() - 2] == '0') text.erase(text.size() - 2, 1);
    return text;
  }
  if (size >= 1e4) return fmt::format("{:.0f}", value);
  return fmt::format("{:.{}f}", value, size >= 100 ? 2 : 4);
}

std::string format_rate(double steps_per_second) {
  const auto three_digits = [](double value) {
    return fmt::format("{:.{}f}", value, (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0));
  };
  if (steps_per_second >= 999.5) return fmt::format("{:.1f}k steps/s", steps_per_second / 1000);
  if (steps_per_second >= 1) return three_digits(steps_per_second) + " steps/s";
  return three_digits(1 / steps_per_second) + " s/step";
}

}  // namespace trainhost::progress
