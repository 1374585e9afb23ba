#include "host/tools/check_runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.hpp"
#include "base/text.hpp"
#include "host/runtime/install_paths.hpp"
#include "host/tools/checks.hpp"
#include "host/tools/child_process.hpp"

namespace trainhost {
namespace {

/// Tells a child where to leave its verdict: a plugin that calls exit(0) must not pass.
constexpr const char* verdict_variable = "TRAINHOST_CHECK_VERDICT";

enum class Outcome : uint8_t { passed, skipped, failed, unusable, bad_usage };

struct Verdict {
  Outcome outcome = Outcome::passed;
  std::string reason;
  Json needless = Json::object();  ///< the checks that do not apply to this plugin, each with why
  std::string output;              ///< what the child printed

  [[nodiscard]] int exit_code() const {
    return outcome == Outcome::bad_usage ? 2 : static_cast<int>(outcome >= Outcome::failed);
  }
};

/// A check's HOME, TMPDIR and working directory, removed afterwards.
class Scratch {
 public:
  Scratch() {
    const std::string parent = environment("TMPDIR");
    std::string name = fs::absolute(parent.empty() ? "/tmp" : parent) / "trainhost-check-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw_system_error("make", name);
    path_ = name;
    for (const char* part : {"home", "tmp", "work"}) fs::create_directory(path_ / part);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const char* name) const { return path_ / name; }

  /// Nothing that could hold a credential or name a server, so a made-up run reaches no account.
  [[nodiscard]] std::vector<std::string> variables() const {
    std::vector<std::string> all = {"HOME=" + (path_ / "home").string(),
                                    "TMPDIR=" + (path_ / "tmp").string()};
    for (const char* name : {"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "LANG", "OMP_NUM_THREADS",
                             "ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS", "RUST_BACKTRACE"}) {
      if (!environment(name).empty()) all.push_back(fmt::format("{}={}", name, environment(name)));
    }
    return all;
  }

  void enter() const {
    const std::vector<std::string> kept = variables();
    ::clearenv();
    for (const std::string& each : kept) {
      const size_t equals = each.find('=');
      ::setenv(each.substr(0, equals).c_str(), &each[equals + 1], 1);
    }
    fs::current_path(path_ / "work");
  }

 private:
  fs::path path_;
};

/// Loading a model's library takes a while, so the parent learns once what it need not start.
Json needless_checks(const Subject& subject) {
  Json reasons = Json::object();
  for (const Check& check : all_checks()) {
    const char* reason = check.why_not == nullptr ? nullptr : check.why_not(subject.library());
    if (reason != nullptr) reasons[check.name] = reason;
  }
  return reasons;
}

Verdict attempt(const Check& check, const Subject& subject) {
  try {
    if (check.why_not != nullptr) {
      if (const char* reason = check.why_not(subject.library())) throw NotApplicable(reason);
    }
    check.run(subject);
    return {.needless = check.run == check_extensions ? needless_checks(subject) : Json::object()};
  } catch (const NotApplicable& reason) {
    return {Outcome::skipped, reason.what()};
  } catch (const Unusable& reason) {
    return {Outcome::unusable, reason.what()};
  } catch (const InputError& reason) {
    return {Outcome::bad_usage, reason.what()};
  } catch (const std::exception& reason) {
    return {Outcome::failed, reason.what()};
  }
}

Verdict run_here(const Check& check, const CheckRequest& request) {
  const Subject subject{request, fs::current_path()};
  const Scratch scratch;
  scratch.enter();
  Verdict verdict = attempt(check, subject);
  fs::current_path(subject.users_folder);
  return verdict;
}

Verdict run_in_child(const Check& check, const CheckRequest& request) {
  std::vector<std::string> args = {request.library, "--only", check.name, "--in_process"};
  for (const std::string& each : request.options) args.push_back("--set=" + each);
  for (const std::string& each : request.arguments) args.push_back("--argument=" + each);
  if (!request.data_file.empty()) args.push_back("--data=" + request.data_file);

  const Scratch scratch;
  std::vector<std::string> variables = scratch.variables();
  variables.push_back(fmt::format("{}={}", verdict_variable, (scratch / "verdict").string()));
  const ChildResult child = run_child(install_prefix() / "libexec/trainhost-check", args, variables,
                                      scratch / "output", request.timeout_seconds);

  Verdict verdict{check.why_not == nullptr ? Outcome::unusable : Outcome::failed, child.accident};
  if (child.accident.empty()) {
    verdict.reason = fmt::format("it ended the process, with exit code {}", child.exit_code);
    if (fs::exists(scratch / "verdict")) {
      const Json left = read_json_file(scratch / "verdict");
      const Verdict given{left.at("outcome"), left.at("reason"), left.at("needless")};
      if (given.exit_code() == child.exit_code) verdict = given;
    }
  }
  verdict.output = read_file(scratch / "output");
  return verdict;
}

void report(const Check& check, const Verdict& verdict) {
  if (verdict.outcome == Outcome::bad_usage) throw InputError(verdict.reason);
  if (verdict.outcome == Outcome::passed) {
    fmt::print("ok    {:<11} {}\n", check.name, check.description);
  } else if (verdict.outcome == Outcome::skipped) {
    fmt::print("skip  {:<11} {}\n", check.name, verdict.reason);
  } else {
    fmt::print("FAIL  {:<11} {}\n", check.name, verdict.reason);
    constexpr size_t most_lines = 20;
    const std::vector<std::string> lines = split(verdict.output, "\n");
    for (size_t i = lines.size() - std::min(lines.size(), most_lines); i < lines.size(); ++i) {
      fmt::print("      | {}\n", lines[i]);
    }
  }
  (void)std::fflush(stdout);
}

int run_in_process(const CheckRequest& request) {
  const Check& check = *std::ranges::find(all_checks(), request.only, &Check::name);
  const std::string verdict_file = environment(verdict_variable);
  const Verdict verdict = run_here(check, request);
  if (verdict_file.empty()) {
    report(check, verdict);
  } else {
    FileWriter(verdict_file)
        .write(dump_json({{"outcome", verdict.outcome},
                          {"reason", verdict.reason},
                          {"needless", verdict.needless}}));
  }
  return verdict.exit_code();
}

fs::path locate_library(const std::string& typed) {
  std::error_code unreadable;
  if (fs::is_regular_file(typed, unreadable)) return fs::absolute(typed);
  fs::path bundled = bundled_plugins_dir() / ("lib" + library_stem(typed) + ".so");
  if (typed.find('/') == std::string::npos && fs::exists(bundled, unreadable)) return bundled;
  throw InputError(typed + " is not a file. Give the path of the plugin's .so");
}

}  // namespace

int run_checks(CheckRequest request) {
  request.library = locate_library(request.library);
  if (!request.data_file.empty()) request.data_file = fs::absolute(request.data_file);
  if (request.in_process) return run_in_process(request);

  std::vector<std::string> failed;
  Json needless = Json::object();
  for (const Check& check : all_checks()) {
    if (!request.only.empty() && request.only != check.name) continue;

    const Verdict verdict = needless.contains(check.name)
                                ? Verdict{Outcome::skipped, needless[check.name]}
                                : run_in_child(check, request);
    needless.update(verdict.needless);
    report(check, verdict);
    if (verdict.outcome >= Outcome::failed) failed.emplace_back(check.name);
    if (verdict.outcome == Outcome::unusable && request.only.empty()) {
      fmt::print("The other checks cannot run until this one passes.\n");
      break;
    }
  }
  if (failed.empty()) {
    fmt::print("{} passed.\n", request.library);
    return 0;
  }
  fmt::print("{} failed: {}.\nTo run a check in a debugger, add --only {} --in_process\n",
             request.library, join(failed), failed.front());
  return 1;
}

}  // namespace trainhost
