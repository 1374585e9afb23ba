// trainhost check-plugin: runs the checks apart from each other and from the user's files.
#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/process/environment.hpp>
#include <boost/process/process.hpp>
#include <boost/process/stdio.hpp>
#include <chrono>
#include <csignal>
#include <cstdlib>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/install_paths.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "tools/check_plugin/checks.hpp"
#include "tools/check_plugin/provided_extensions.hpp"
#include "tools/commands.hpp"
#include "tools/parse_arguments.hpp"

namespace trainhost {
namespace {

namespace process = boost::process;

/// Tells a child where to leave its result: a plugin that calls exit(0) must not pass.
constexpr const char* result_variable = "TRAINHOST_CHECK_RESULT";

enum class Outcome : uint8_t { passed, skipped, failed, fatal, bad_usage };

struct CheckResult {
  Outcome outcome = Outcome::passed;
  std::string reason;
  Json skips = Json::object();  ///< the checks that do not apply to this plugin, each with why
  std::string output;           ///< what the child printed

  [[nodiscard]] int exit_code() const {
    return outcome == Outcome::bad_usage ? 2 : static_cast<int>(outcome >= Outcome::failed);
  }
};

/// A check's HOME, TMPDIR and working directory, removed afterwards.
class ScratchFolder {
 public:
  ScratchFolder() {
    const std::string parent = environment("TMPDIR");
    std::string name = fs::absolute(parent.empty() ? "/tmp" : parent) / "trainhost-check-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw_system_error("make", name);
    path_ = name;
    for (const char* part : {"home", "tmp", "work"}) fs::create_directory(path_ / part);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const char* name) const { return path_ / name; }

  /// Nothing that could hold a credential or name a server, so a mock run reaches no account.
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
Json checks_to_skip(const PluginUnderTest& tested) {
  Json reasons = Json::object();
  for (const Check& check : all_checks()) {
    const char* reason =
        check.skip_reason == nullptr ? nullptr : check.skip_reason(tested.library());
    if (reason != nullptr) reasons[check.name] = reason;
  }
  return reasons;
}

CheckResult run_check(const Check& check, const PluginUnderTest& tested) {
  try {
    if (check.skip_reason != nullptr) {
      if (const char* reason = check.skip_reason(tested.library())) throw NotApplicable(reason);
    }
    check.run(tested);
    return {.reason = tested.remark,
            .skips = check.run == check_extensions ? checks_to_skip(tested) : Json::object()};
  } catch (const NotApplicable& reason) {
    return {Outcome::skipped, reason.what()};
  } catch (const FatalFailure& reason) {
    return {Outcome::fatal, reason.what()};
  } catch (const InputError& reason) {
    return {Outcome::bad_usage, reason.what()};
  } catch (const std::exception& reason) {
    return {Outcome::failed, reason.what()};
  }
}

CheckResult run_here(const Check& check, const CheckRequest& request) {
  const PluginUnderTest tested{request, fs::current_path()};
  const ScratchFolder scratch;
  scratch.enter();
  allow_addresses_in(request.options);
  CheckResult result = run_check(check, tested);
  fs::current_path(tested.working_dir);
  return result;
}

CheckResult run_in_child(const Check& check, const CheckRequest& request) {
  std::vector<std::string> args = {"check-plugin", request.library, "--only", check.name,
                                   "--in_process"};
  for (const std::string& each : request.options) args.push_back("--set=" + each);
  for (const std::string& each : request.arguments) args.push_back("--argument=" + each);
  for (const std::string& each : request.sources) args.push_back("--source=" + each);
  if (request.language_model) args.emplace_back("--language_model");
  if (!request.data_file.empty()) args.push_back("--data=" + request.data_file);

  const ScratchFolder scratch;
  std::vector<std::string> variables = scratch.variables();
  variables.push_back(fmt::format("{}={}", result_variable, (scratch / "result").string()));
  const FileWriter output(scratch / "output");
  (void)std::signal(SIGCHLD, SIG_DFL);  // if a launcher left it ignored, the status would be lost
  boost::asio::io_context context;
  process::process child(context, fs::read_symlink("/proc/self/exe").string(), args,
                         process::process_stdio{nullptr, output.descriptor(), output.descriptor()},
                         process::process_environment(variables));
  child.async_wait([](auto&&... /*status*/) {});
  context.run_for(std::chrono::milliseconds(static_cast<int64_t>(1000 * request.timeout_seconds)));

  CheckResult result{check.skip_reason == nullptr ? Outcome::fatal : Outcome::failed};
  if (child.running()) {
    child.terminate();
    result.reason = fmt::format("it hung: no end after {} s (--timeout)", request.timeout_seconds);
  } else if (WIFSIGNALED(child.native_exit_code())) {
    result.reason = fmt::format("it crashed: {}", ::strsignal(child.exit_code()));
  } else {
    result.reason = fmt::format("it ended the process, with exit code {}", child.exit_code());
    if (fs::exists(scratch / "result")) {
      const Json saved = read_json_file(scratch / "result");
      const CheckResult reported{saved.at("outcome"), saved.at("reason"), saved.at("skips")};
      if (reported.exit_code() == child.exit_code()) result = reported;
    }
  }
  result.output = read_file(scratch / "output");
  return result;
}

void report(const Check& check, const CheckResult& result) {
  if (result.outcome == Outcome::bad_usage) throw InputError(result.reason);
  if (result.outcome == Outcome::passed) {
    fmt::print("ok    {:<11} {}\n", check.name,
               result.reason.empty() ? check.description : result.reason);
  } else if (result.outcome == Outcome::skipped) {
    fmt::print("skip  {:<11} {}\n", check.name, result.reason);
  } else {
    fmt::print("FAIL  {:<11} {}\n", check.name, result.reason);
    constexpr size_t most_lines = 20;
    const std::vector<std::string> lines = split(result.output, "\n");
    for (size_t i = lines.size() - std::min(lines.size(), most_lines); i < lines.size(); ++i) {
      fmt::print("      | {}\n", lines[i]);
    }
  }
  (void)std::fflush(stdout);
}

int run_in_process(const CheckRequest& request) {
  const Check& check = *std::ranges::find(all_checks(), request.only, &Check::name);
  const std::string result_file = environment(result_variable);
  const CheckResult result = run_here(check, request);
  if (result_file.empty()) {
    report(check, result);
  } else {
    FileWriter(result_file)
        .write(dump_json(
            {{"outcome", result.outcome}, {"reason", result.reason}, {"skips", result.skips}}));
  }
  return result.exit_code();
}

fs::path locate_library(const std::string& typed) {
  std::error_code unreadable;
  const bool names_a_class = typed.find(':') != std::string::npos &&
                             !fs::exists(typed, unreadable) && !typed.ends_with(".so");
  if (typed.ends_with(".py") || names_a_class) {
    throw input_error(
        "check-plugin tests shared libraries, and {0} is a Python callback. Try it on the bundled "
        "example: trainhost --plugin {0} --max_steps 20",
        shell_word(typed));
  }
  if (fs::is_regular_file(typed, unreadable)) return fs::absolute(typed);
  fs::path bundled = bundled_plugins_dir() / ("lib" + library_stem(typed) + ".so");
  if (typed.find('/') == std::string::npos && fs::exists(bundled, unreadable)) return bundled;
  throw InputError(typed + " is not a file. Give the path of the plugin's .so");
}

/// Returns 0 if no check failed, and otherwise 1. Throws InputError for a fault in the request.
int run_checks(CheckRequest request) {
  request.library = locate_library(request.library);
  if (!request.data_file.empty()) request.data_file = fs::absolute(request.data_file);
  for (std::string& file : request.sources) file = fs::absolute(file);
  if (request.in_process) return run_in_process(request);

  std::vector<std::string> failed;
  Json skips = Json::object();
  for (const Check& check : all_checks()) {
    if (!request.only.empty() && request.only != check.name) continue;

    const CheckResult result = skips.contains(check.name)
                                   ? CheckResult{Outcome::skipped, skips[check.name]}
                                   : run_in_child(check, request);
    skips.update(result.skips);
    report(check, result);
    if (result.outcome >= Outcome::failed) failed.emplace_back(check.name);
    if (result.outcome == Outcome::fatal && request.only.empty()) {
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

}  // namespace

int check_plugin_command(const std::vector<std::string>& args) {
  CLI::App app("Tests a plugin against the ABI, each check in a process of its own.",
               "trainhost check-plugin");
  std::vector<std::string> names;
  std::string footer = "Checks:";
  for (const Check& check : all_checks()) {
    names.emplace_back(check.name);
    footer += fmt::format("\n  {:<11} {}", check.name, check.description);
  }
  app.footer(footer);
  app.get_formatter()->enable_footer_formatting(false);

  CheckRequest request;
  app.add_option("PATH", request.library, "The plugin's .so file, or a bundled plugin's name")
      ->required();
  app.add_option("--set", request.options, "Set one of its options")
      ->type_name("OPTION=VALUE")
      ->allow_extra_args(false);
  app.add_option("--argument", request.arguments, "Set a key of the mock run")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--data", request.data_file, "A file that a data plugin can read")
      ->check(CLI::ExistingFile)
      ->option_text("FILE");
  app.add_option("--source", request.sources, "A C++ source to search for misspelt handlers")
      ->check(CLI::ExistingFile)
      ->option_text("FILE")
      ->allow_extra_args(false);
  app.add_flag("--language_model,--language-model", request.language_model,
               "Give it a language model's batches and logits, not a classifier's");
  CLI::Option* only = app.add_option("--only", request.only, "Run one check")
                          ->check(CLI::IsMember(names))
                          ->option_text("CHECK");
  app.add_flag("--in_process,--in-process", request.in_process,
               "Run that check in this process and with no time limit, for a debugger")
      ->needs(only);
  app.add_option("--timeout", request.timeout_seconds, "The time limit of each check")
      ->check(CLI::Range(0.001, 86400.0))
      ->option_text("SECONDS [60]");
  return parse_arguments(app, args) ? run_checks(request) : 0;
}

}  // namespace trainhost
