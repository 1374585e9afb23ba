// Messages, through spdlog, to standard error and to a run's log file. Thread-safe.
#pragma once

#include <fmt/format.h>
#include <trainhost/plugin.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace trainhost::logging {

/// `level` is a value of the key log_level.
void set_level(std::string_view level);
void set_rank(int rank);

/// Appends `head`, the messages so far and all later ones to the file. A file that cannot be
/// written gives a warning, and does not fail the run.
void open_file(const std::filesystem::path& path, const std::string& head);

/// If `text` holds a URL, no later message shows that URL's password or query.
void hide_credentials_of(std::string_view text);
[[nodiscard]] std::string redact(std::string message);

/// `level` is a TRAINHOST_LEVEL_*, and `plugin` is "" for the host's own messages.
void write(uint32_t level, std::string_view plugin, std::string_view message);
/// A plugin's line for standard output. The file gets it too, whatever the level.
void print(std::string_view plugin, std::string_view line);

/// Returns the exit code of `program`. Its exception is logged, and gives 2 for bad input or
/// else 1.
int report_errors(const std::function<int()>& program);

template <uint32_t Level>
struct AtLevel {
  void operator()(std::string_view message) const { write(Level, "", message); }
  template <class First, class... Rest>
  void operator()(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) const {
    write(Level, "", fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
  }
};

inline constexpr AtLevel<TRAINHOST_LEVEL_INFO> info;
inline constexpr AtLevel<TRAINHOST_LEVEL_WARNING> warn;
inline constexpr AtLevel<TRAINHOST_LEVEL_ERROR> error;

}  // namespace trainhost::logging
