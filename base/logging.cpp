#include "base/logging.hpp"

#include <spdlog/details/log_msg_buffer.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/callback_sink.h>

#include <boost/algorithm/string/replace.hpp>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "base/console.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"

namespace trainhost::logging {
namespace {

constexpr std::string_view host_name = "trainhost";
constexpr size_t max_messages_before_file = 10'000;

void write_to_console(const spdlog::details::log_msg& message);

struct Log {
  std::recursive_mutex mutex;
  int rank = 0;
  spdlog::level::level_enum level = spdlog::level::info;
  spdlog::sink_ptr console = std::make_shared<spdlog::sinks::callback_sink_st>(write_to_console);
  /// A run may write to its folder only once the folder is known to be its own.
  std::deque<spdlog::details::log_msg_buffer> waiting;
  spdlog::sink_ptr before_file =
      std::make_shared<spdlog::sinks::callback_sink_st>([this](const auto& message) {
        if (waiting.size() == max_messages_before_file) waiting.pop_front();
        waiting.emplace_back(message);
      });
  spdlog::sink_ptr file = before_file;
  /// URLs from their "://" on, and what is shown for each. One comes before its own prefixes.
  std::map<std::string, std::string, std::greater<>> hidden;
};

Log& state() {
  static auto* const log = new Log;  // plugins' threads may log while the process exits
  return *log;
}

void write_to_console(const spdlog::details::log_msg& message) {
  std::string prefix = state().rank == 0 ? "" : fmt::format("[rank {}] ", state().rank);
  if (message.level == spdlog::level::warn)
    prefix += console::has_color() ? "\x1b[33mwarning:\x1b[0m " : "warning: ";
  if (message.level == spdlog::level::err)
    prefix += console::has_color() ? "\x1b[31merror:\x1b[0m " : "error: ";
  if (message.logger_name != host_name) prefix += fmt::format("{}: ", message.logger_name);
  console::print(fmt::format("{}{}", prefix, message.payload), stderr);
}

void drop_file(const std::string& reason) {
  state().file = state().before_file;
  warn("the log file is incomplete from here on: {}", reason);
}

void send(std::string_view plugin, spdlog::sinks_init_list sinks, spdlog::level::level_enum level,
          std::string_view message) {
  spdlog::logger logger(std::string(plugin.empty() ? host_name : plugin), sinks);
  logger.set_level(spdlog::level::trace);
  logger.flush_on(spdlog::level::trace);  // a killed run keeps its last line
  logger.set_error_handler(drop_file);
  logger.log(level, redact(std::string(message)));
}

std::string without_colors(std::string line) {
  for (size_t start = 0; (start = line.find("\x1b[", start)) != std::string::npos;)
    line.erase(start, std::min(line.find('m', start), line.size()) - start + 1);
  return line;
}

}  // namespace

void set_level(std::string_view level) {
  const std::lock_guard lock(state().mutex);
  const std::string name(level == "passive" ? "info" : level);
  state().level = std::min(spdlog::level::from_str(name), spdlog::level::err);
}

void set_rank(int rank) {
  const std::lock_guard lock(state().mutex);
  state().rank = rank;
}

void open_file(const std::filesystem::path& path, const std::string& head) {
  Log& log = state();
  const std::lock_guard lock(log.mutex);
  try {
    spdlog::file_event_handlers handlers;
    handlers.after_open = [head](const std::string&, std::FILE* stream) {
      std::fputs(redact(head).c_str(), stream);
    };
    log.file = std::make_shared<spdlog::sinks::basic_file_sink_st>(path.string(), false, handlers);
    log.file->set_pattern(fmt::format("%Y-%m-%d %H:%M:%S.%e rank {} %l %n: %v", log.rank));
    for (const auto& message : std::exchange(log.waiting, {})) log.file->log(message);
    log.file->flush();
  } catch (const spdlog::spdlog_ex& failure) {
    drop_file(failure.what());
  }
}

void hide_credentials_of(std::string_view text) {
  const size_t mark = text.find("://");
  const bool has_scheme = mark != std::string_view::npos;
  const std::string url(has_scheme ? text.substr(mark) : text);
  const std::string shown =
      has_scheme ? without_credentials("x" + url).substr(1) : without_credentials(url);
  const std::lock_guard lock(state().mutex);
  if (shown != url) state().hidden[url] = shown;
}

std::string redact(std::string message) {
  const std::lock_guard lock(state().mutex);
  for (const auto& [url, shown] : state().hidden) boost::replace_all(message, url, shown);
  return message;
}

void write(uint32_t level, std::string_view plugin, std::string_view message) {
  auto severity = spdlog::level::debug;
  if (level >= TRAINHOST_LEVEL_INFO) severity = spdlog::level::info;
  if (level >= TRAINHOST_LEVEL_WARNING) severity = spdlog::level::warn;
  if (level >= TRAINHOST_LEVEL_ERROR) severity = spdlog::level::err;
  const std::lock_guard lock(state().mutex);
  if (severity >= state().level) send(plugin, {state().console, state().file}, severity, message);
}

void print(std::string_view plugin, std::string_view line) {
  const std::lock_guard lock(state().mutex);
  console::print(line);
  for (const std::string& part : split(line, "\n"))
    send(plugin, {state().file}, spdlog::level::info, without_colors(part));
}

int report_errors(const std::function<int()>& program) try {
  return program();
} catch (const std::exception& failure) {
  error(message_of(failure));
  const auto* ours = dynamic_cast<const Error*>(&failure);
  return ours != nullptr && ours->status() == TRAINHOST_INVALID_INPUT ? 2 : 1;
}

}  // namespace trainhost::logging
