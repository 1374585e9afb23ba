#include "process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <map>
#include <thread>

#include "lib/isolation/protocol.hpp"

namespace trainhost::isolation {
namespace {

/// How soon a death is noticed.
constexpr std::chrono::milliseconds nap{20};

FileDescriptor make_shared_file() {
  FileDescriptor file(
      checked(::memfd_create("trainhost", MFD_ALLOW_SEALING), "cannot make shared memory"));
  checked(::ftruncate(file.get(), sizeof(Channel)), "cannot make shared memory");
  ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK);  // a shorter file would be a SIGBUS in the host
  return file;
}

std::string death_by(int signal) {
  static const std::map<int, const char*> crashes = {{SIGSEGV, "SIGSEGV"}, {SIGABRT, "SIGABRT"},
                                                     {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
                                                     {SIGILL, "SIGILL"},   {SIGTRAP, "SIGTRAP"}};
  if (crashes.contains(signal)) return fmt::format("crashed with {}", crashes.at(signal));
  if (signal == SIGKILL) return "was killed by SIGKILL, perhaps for lack of memory";
  return fmt::format("was ended by signal {} ({})", signal, ::strsignal(signal));
}

std::vector<char*> null_terminated(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

int checked(int result, const char* action) {
  if (result == -1) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

Process::Process(const std::vector<std::string>& command)
    : file_(make_shared_file()),
      mapping_(file_.get(), 0, sizeof(Channel)),
      mailbox_(channel().main, host_side, nap, [this] { return has_time_left() && !ending(); }) {
  int ends[2];
  checked(::pipe2(ends, O_CLOEXEC), "cannot make a pipe");
  const FileDescriptor childs_end(ends[0]);
  lifeline_ = FileDescriptor(ends[1]);
  ::fcntl(ends[0], F_SETFD, 0);
  spawn(command, ends[0]);
  ::fcntl(file_.get(), F_SETFD, FD_CLOEXEC);
  // When our end closes, even by kill -9, the kernel sends SIGKILL to the child's whole group.
  ::fcntl(ends[0], F_SETOWN, -pid_);
  ::fcntl(ends[0], F_SETSIG, SIGKILL);
  ::fcntl(ends[0], F_SETFL, O_ASYNC);
}

// posix_spawn, since a fork of a process that uses CUDA or MPI is slow and unsafe.
void Process::spawn(const std::vector<std::string>& command, int lifeline) {
  std::vector<std::string> variables = {
      fmt::format("{}={},{}", channel_variable, file_.get(), lifeline),
      fmt::format("TRAINHOST_PID={}", ::getpid())};
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view name(*each, std::strcspn(*each, "="));
    // PMI_FD names a descriptor of the launcher's, which the child does not get.
    if (name != channel_variable && name != "TRAINHOST_PID" && name != "PMI_FD")
      variables.emplace_back(*each);
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
    const int number = std::stoi(entry.path().filename());
    if (number > STDERR_FILENO && number != file_.get() && number != lifeline)
      ::posix_spawn_file_actions_addclose(&actions, number);
  }
  // In a session of its own, it gets none of the signals that go to the host's group.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error =
      ::posix_spawnp(&pid_, command[0].c_str(), &actions, &attributes,
                     null_terminated(command).data(), null_terminated(variables).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + command[0]);
}

Process::~Process() {
  kill();
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

void Process::kill() const { ::kill(-pid_, SIGKILL); }

std::optional<std::string> Process::ending() const {
  siginfo_t info{};
  // WNOWAIT keeps the id ours until the destructor has killed the group.
  if (::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return "ended";
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? fmt::format("exited with code {}", info.si_status)
                                    : death_by(info.si_status);
}

void Process::allow(double seconds) {
  seconds_left_ = seconds > 0 ? seconds : INFINITY;
  counted_until_ = Clock::now();
}

bool Process::has_time_left() {
  const Clock::time_point before = std::exchange(counted_until_, Clock::now());
  // A far longer gap than one nap means that the job was suspended.
  seconds_left_ -=
      std::min<std::chrono::duration<double>>(counted_until_ - before, 5 * nap).count();
  return seconds_left_ > 0;
}

void Process::send(std::string_view message) {
  if (seconds_left_ <= 0) throw GaveUp();  // one that calls the host without end never naps
  counted_until_ = Clock::now();           // the host's own work does not count
  mailbox_.send(message);
}

std::string Process::receive() {
  std::string message = mailbox_.receive();
  has_time_left();
  return message;
}

void Process::await_end() {
  while (!ending() && has_time_left()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace trainhost::isolation
