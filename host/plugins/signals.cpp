#include "host/plugins/signals.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstring>
#include <initializer_list>

namespace trainhost::signals {
namespace {

std::atomic<int> pending_interrupt = 0;
std::atomic<int> ctrl_c_count = 0;
std::atomic<bool> is_deferring = false;
std::atomic<bool> rescan_requested = false;
std::atomic<int> log_file = -1;
pthread_t training_thread;
struct sigaction first_actions[NSIG];  ///< as the process started with them

/// A signal handler cannot use spdlog.
void report(std::initializer_list<const char*> parts) {
  for (const int file : {STDERR_FILENO, log_file.load()}) {
    for (const char* part : parts) {
      if (::write(file, part, std::strlen(part)) < 0) break;
    }
  }
}

void on_interrupt(int signal) {
  if (!is_deferring) {
    report({"\nInterrupted by ", name(signal), " before training began\n"});
    ::_exit(interrupted_exit_code);
  }
  if (signal == SIGINT && ++ctrl_c_count > 1) {
    report({"\nInterrupted again: leaving at once. Earlier checkpoints are whole\n"});
    ::_exit(128 + SIGINT);
  }
  pending_interrupt = signal;
}

const char* crashed_library([[maybe_unused]] void* context) {
  Dl_info place{};
#ifdef __x86_64__
  const greg_t address = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  ::dladdr(reinterpret_cast<void*>(address), &place);  // NOLINT(performance-no-int-to-ptr)
#endif
  return place.dli_fname == nullptr ? "unknown code" : place.dli_fname;
}

void on_crash(int signal, siginfo_t* /*info*/, void* context) {
  const char* plugin = callee.plugin;
  char step[24]{};
  std::to_chars(step, step + sizeof step - 1, callee.step.load());
  if (plugin != nullptr && ::pthread_equal(::pthread_self(), training_thread) != 0) {
    report({"\nerror: the plugin ", plugin, " crashed during ", callee.activity, " at step ", step,
            " (", name(signal), "). Checkpoints are whole: resume with --no_plugin ", plugin,
            ", or fix the plugin\n"});
  } else {
    report({"\nerror: crashed in ", crashed_library(context), " at step ", step, " (", name(signal),
            "). Checkpoints are whole\n"});
  }
  // The earlier action writes the core dump, or a sanitizer's report.
  ::sigaction(signal, &first_actions[signal], nullptr);
  ::raise(signal);
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

void take_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) handle(signal, on_interrupt);
  handle(SIGHUP, first_actions[SIGHUP].sa_handler == SIG_IGN ? SIG_IGN : on_interrupt);  // nohup
  handle(SIGUSR2, [](int) { rescan_requested = true; });
  // A closed pipe or a file size limit becomes an error from write.
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle(signal, SIG_IGN);

  // A stack of its own lets the report survive a stack overflow.
  static char report_stack[1 << 16];
  stack_t stack{};
  ::sigaltstack(nullptr, &stack);
  if ((stack.ss_flags & SS_DISABLE) != 0) {
    stack = {.ss_sp = report_stack, .ss_flags = 0, .ss_size = sizeof report_stack};
    ::sigaltstack(&stack, nullptr);
  }
  struct sigaction action{};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace

void install() {
  training_thread = ::pthread_self();
  for (int signal = 1; signal < NSIG; ++signal)
    ::sigaction(signal, nullptr, &first_actions[signal]);
  take_signals();
}

void defer_interrupts() {
  take_signals();  // an MPI library may have taken some for itself since install
  is_deferring = true;
}

void report_to_file(const char* path) { log_file = ::open(path, O_WRONLY | O_APPEND | O_CLOEXEC); }

int interrupt() { return pending_interrupt.load(std::memory_order_relaxed); }

bool take_rescan_request() {
  return rescan_requested.load(std::memory_order_relaxed) && rescan_requested.exchange(false);
}

const char* name(int signal) {
  switch (signal) {
    case SIGINT: return "Ctrl-C";
    case SIGTERM: return "SIGTERM";
    case SIGUSR1: return "SIGUSR1";
    case SIGHUP: return "SIGHUP";
    case SIGSEGV: return "SIGSEGV";
    case SIGBUS: return "SIGBUS";
    case SIGFPE: return "SIGFPE";
    case SIGILL: return "SIGILL";
    case SIGABRT: return "SIGABRT";
    default: return "a signal";
  }
}

}  // namespace trainhost::signals
