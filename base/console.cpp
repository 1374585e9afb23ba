#include "base/console.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <vector>

#include "base/files.hpp"

namespace trainhost::console {
namespace {

bool is_terminal() {
  // A notebook runs commands on a pseudo-terminal that cannot move its cursor.
  static const bool answer = ::isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb" &&
                             environment("JPY_PARENT_PID").empty() &&
                             environment("MPLBACKEND").find("inline") == std::string::npos;
  return answer;
}

void write_now(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

struct Screen {
  std::mutex mutex;
  std::atomic<bool> allows_status_lines = true;
  std::vector<std::pair<const void*, std::string>> statuses;
  size_t drawn_lines = 0;

  /// The cursor rests on the empty line below the status, where an echoed ^C does no harm.
  std::string erase() {
    if (drawn_lines == 0) return "";
    return fmt::format("\r\x1b[{}A\x1b[J", std::exchange(drawn_lines, 0));
  }

  std::string draw() {
    std::string text;
    for (const auto& [owner, lines] : statuses) text += lines + '\n';
    drawn_lines = std::ranges::count(text, '\n');
    // With wrapping off, a line too long for the window still takes one row.
    return text.empty() ? "" : "\x1b[?7l" + text + "\x1b[?7h";
  }
};

Screen& screen() {
  static auto* const instance = new Screen;  // plugins' threads may log while the process exits
  return *instance;
}

}  // namespace

void print(std::string_view line, std::FILE* stream) {
  Screen& out = screen();
  const std::lock_guard lock(out.mutex);
  write_now(stderr, out.erase());
  write_now(stream, fmt::format("{}\n", line));
  write_now(stderr, out.draw());
}

void disable_status_lines() { screen().allows_status_lines = false; }

uint32_t width() {
  if (!is_terminal() || !screen().allows_status_lines) return 0;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool has_color() { return is_terminal() && environment("NO_COLOR").empty(); }

void set_status(const void* owner, std::string lines) {
  Screen& out = screen();
  if (!is_terminal() || !out.allows_status_lines) return;
  const std::lock_guard lock(out.mutex);
  const auto own =
      std::ranges::find(out.statuses, owner, [](const auto& each) { return each.first; });
  if (own == out.statuses.end()) {
    if (lines.empty()) return;
    out.statuses.emplace_back(owner, std::move(lines));
  } else if (lines.empty()) {
    out.statuses.erase(own);
  } else {
    own->second = std::move(lines);
  }
  std::string text = out.erase();
  text += out.draw();
  write_now(stderr, text);
}

}  // namespace trainhost::console
