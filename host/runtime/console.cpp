#include "host/runtime/console.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/algorithm/string/replace.hpp>
#include <cstdio>
#include <map>
#include <mutex>
#include <vector>

#include "base/files.hpp"
#include "base/wording.hpp"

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
  std::atomic<uint32_t> least_level = TRAINHOST_LEVEL_INFO;
  std::atomic<bool> allows_status_lines = true;
  std::string rank_label;
  std::vector<std::pair<const void*, std::string>> statuses;
  size_t drawn_lines = 0;
  /// URLs from their "://" on, and what is shown for each. One comes before its own beginnings.
  std::map<std::string, std::string, std::greater<>> hidden;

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

void configure(std::string_view level, bool allows_status_lines) {
  uint32_t least = TRAINHOST_LEVEL_ERROR;
  if (level == "debug") least = TRAINHOST_LEVEL_DEBUG;
  if (level == "info" || level == "passive") least = TRAINHOST_LEVEL_INFO;
  if (level == "warning") least = TRAINHOST_LEVEL_WARNING;
  screen().least_level = least;
  screen().allows_status_lines = allows_status_lines;
}

void set_rank(int rank) {
  const std::lock_guard lock(screen().mutex);
  screen().rank_label = rank == 0 ? "" : fmt::format("[rank {}] ", rank);
  if (rank != 0) screen().allows_status_lines = false;
}

void hide_credentials_of(std::string_view text) {
  const size_t mark = text.find("://");
  const bool has_scheme = mark != std::string_view::npos;
  const std::string url(has_scheme ? text.substr(mark) : text);
  const std::string shown =
      has_scheme ? without_credentials("x" + url).substr(1) : without_credentials(url);
  if (shown == url) return;
  const std::lock_guard lock(screen().mutex);
  screen().hidden[url] = shown;
}

std::string without_hidden(std::string message) {
  const std::lock_guard lock(screen().mutex);
  for (const auto& [url, shown] : screen().hidden) boost::replace_all(message, url, shown);
  return message;
}

void log(uint32_t level, std::string_view message) {
  Screen& out = screen();
  if (level < out.least_level) return;
  const std::string shown = without_hidden(std::string(message));
  std::string_view label;
  if (level == TRAINHOST_LEVEL_WARNING)
    label = has_color() ? "\x1b[33mwarning:\x1b[0m " : "warning: ";
  if (level >= TRAINHOST_LEVEL_ERROR) label = has_color() ? "\x1b[31merror:\x1b[0m " : "error: ";
  const std::lock_guard lock(out.mutex);
  std::string text = fmt::format("{}{}{}{}\n", out.erase(), out.rank_label, label, shown);
  text += out.draw();
  write_now(stderr, text);
}

void print(std::string_view line) {
  Screen& out = screen();
  const std::lock_guard lock(out.mutex);
  write_now(stderr, out.erase());
  write_now(stdout, fmt::format("{}\n", line));
  write_now(stderr, out.draw());
}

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
