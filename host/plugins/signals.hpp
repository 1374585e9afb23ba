// Requests to stop or to look for plugins, and a report when a plugin crashes.
#pragma once

#include <atomic>
#include <cstdint>

namespace trainhost::signals {

inline constexpr int interrupted_exit_code = 75;

/// From here on an interrupt ends the process at once with code 75: there is nothing to save yet.
void install();
/// From here on an interrupt is only noted, for the loop to act on. A second Ctrl-C still exits.
void defer_interrupts();

/// From here on what a signal handler prints is appended to this file too.
void report_to_file(const char* path);

/// The signal that asked the run to stop, or 0.
int interrupt();
const char* name(int signal);
/// Whether SIGUSR2 has come since the last call.
bool take_rescan_request();

/// Whom the training thread is calling, for the crash report. The texts must outlive the call.
struct Callee {
  std::atomic<const char*> plugin = nullptr;
  std::atomic<const char*> activity = nullptr;
  std::atomic<int64_t> step = 0;
};
inline Callee callee;

/// Sets `callee` for a scope.
class Calling {
 public:
  Calling(const char* plugin, const char* activity) { set(plugin, activity); }
  ~Calling() { set(outer_plugin_, outer_activity_); }
  Calling(const Calling&) = delete;
  Calling& operator=(const Calling&) = delete;

 private:
  static void set(const char* plugin, const char* activity) {
    callee.activity.store(activity, std::memory_order_relaxed);
    callee.plugin.store(plugin, std::memory_order_relaxed);
  }

  const char* outer_plugin_ = callee.plugin.load(std::memory_order_relaxed);
  const char* outer_activity_ = callee.activity.load(std::memory_order_relaxed);
};

}  // namespace trainhost::signals
