#include "host/tools/child_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/files.hpp"

namespace trainhost {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ChildResult run_child(const fs::path& program, std::vector<std::string> args,
                      std::vector<std::string> environment, const fs::path& log,
                      double timeout_seconds) {
  using namespace std::chrono;

  args.insert(args.begin(), program);
  (void)std::signal(SIGCHLD,
                    SIG_DFL);  // if a launcher left it ignored, waitpid would lose the status

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawn(&child, program.c_str(), &files, nullptr,
                                  pointers_to(args).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&files);
  if (failure != 0) {
    errno = failure;
    throw_system_error("start", program);
  }

  const auto deadline = steady_clock::now() + duration<double>(timeout_seconds);
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    if (steady_clock::now() > deadline) {
      ::kill(child, SIGKILL);
      ::waitpid(child, &status, 0);
      return {.accident = fmt::format("it hung: no end after {} s (--timeout)", timeout_seconds)};
    }
    std::this_thread::sleep_for(milliseconds(5));
  }
  if (WIFEXITED(status)) return {.exit_code = WEXITSTATUS(status)};
  return {.accident = fmt::format("it crashed: {}", ::strsignal(WTERMSIG(status)))};
}

}  // namespace trainhost
