// Everything that the process prints goes through here, so that no line tears a status line.
// Messages and status lines go to standard error, `print` to standard output. Thread-safe.
#pragma once

#include <trainhost/plugin.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace trainhost::console {

/// `level` is a value of the key log_level.
void configure(std::string_view level, bool allows_status_lines);
/// Marks every message with the rank. Only rank 0 draws status lines.
void set_rank(int rank);

/// If `text` holds a URL, no later message shows that URL's password or query.
void hide_credentials_of(std::string_view text);
[[nodiscard]] std::string without_hidden(std::string message);

void log(uint32_t level, std::string_view message);
inline void debug(std::string_view message) { log(TRAINHOST_LEVEL_DEBUG, message); }
inline void info(std::string_view message) { log(TRAINHOST_LEVEL_INFO, message); }
inline void warn(std::string_view message) { log(TRAINHOST_LEVEL_WARNING, message); }
inline void error(std::string_view message) { log(TRAINHOST_LEVEL_ERROR, message); }
void print(std::string_view line);

/// As in ext/console.h.
uint32_t width();
bool has_color();
void set_status(const void* owner, std::string lines);

}  // namespace trainhost::console
