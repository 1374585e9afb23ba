// A child process, with the memory that it shares. Neither it nor its group outlives this object.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "lib/isolation/mailbox.hpp"

namespace trainhost::isolation {

class Process {
 public:
  /// Starts the command, which is looked up in PATH. Throws std::system_error.
  explicit Process(const std::vector<std::string>& command);
  ~Process();

  /// Gives the child this many seconds of waiting from now on; 0 for no limit.
  void allow(double seconds);
  /// Both throw GaveUp once the child has ended or used up its time.
  void send(std::string_view message);
  std::string receive();
  /// Whether the child never took the last message.
  [[nodiscard]] bool is_unread() const { return mailbox_.is_unread(); }
  /// Returns when the child has ended or used up its time.
  void await_end();

  /// "crashed with SIGSEGV" or "exited with code 3"; nullopt while it runs.
  [[nodiscard]] std::optional<std::string> ending() const;
  static constexpr std::string_view normal_ending = "exited with code 0";
  /// With all that it has started. [any thread]
  void kill() const;

  [[nodiscard]] int shared_file() const { return file_.get(); }
  [[nodiscard]] Channel& channel() const { return *static_cast<Channel*>(mapping_.data()); }

 private:
  using Clock = std::chrono::steady_clock;

  void spawn(const std::vector<std::string>& command, int lifeline);
  bool has_time_left();

  FileDescriptor file_, lifeline_;
  Mapping mapping_;
  Mailbox mailbox_;
  pid_t pid_ = 0;
  double seconds_left_ = 0;
  Clock::time_point counted_until_;
};

/// Throws std::system_error if a system call has returned -1.
int checked(int result, const char* action);

}  // namespace trainhost::isolation
