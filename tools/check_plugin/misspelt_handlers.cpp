#include "tools/check_plugin/misspelt_handlers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/regex.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "host/plugins/host_context.hpp"

namespace trainhost {
namespace {

// Boost's, since std::regex overflows the stack on a long comment.
using Regex = boost::regex;
using Matches = boost::sregex_iterator;

constexpr const char* before_name =
    R"(\b(void|auto|bool|int|string)\s+(?:\w+(?:<[^<>]*>)?\s*::\s*)*)";

bool has(const std::string& text, const std::string& pattern) {
  return boost::regex_search(text, Regex(pattern));
}

std::string without_comments_and_literals(const std::string& text) {
  const Regex either(R"(//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*+"|'\\?.')");
  return boost::regex_replace(text, either, " ");
}

void add_included_files(std::vector<fs::path>& files) {
  const Regex include(R"re(#[ \t]*include[ \t]*"([^"\n]+)")re");
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string text = read_file(files[i]);
    for (Matches each(text.begin(), text.end(), include); each != Matches(); ++each) {
      for (const char* folder : {".", "include", "../include"}) {
        std::error_code missing;
        const fs::path file =
            fs::canonical(files[i].parent_path() / folder / each->str(1), missing);
        if (missing || !fs::is_regular_file(file)) continue;
        if (std::ranges::count(files, file) == 0) files.push_back(file);
        break;
      }
    }
  }
}

/// The names that a function with this result and these parameters would be bound under.
std::vector<std::string> expected_names(const std::string& result, const std::string& name,
                                        const std::string& parameters) {
  if (has(parameters, R"(\A[^,]*\b(Event|auto)\b[^,]*\z)")) return handler_names();
  if (name.size() < 8) return {};  // too short to be a slip: state(), load()
  if (result == "string" && trim(parameters).empty()) return {"save_state"};
  if (has(parameters, R"(string[^,]*,[^,]*\z)")) return {"load_state"};
  return {};
}

bool is_used(const std::string& name, const std::string& code) {
  const std::string rest = boost::regex_replace(code, Regex(before_name + name + R"(\s*\()"), " ");
  return has(rest, R"(\b)" + name + R"(\b)") ||
         has(code, R"(maybe_unused[^(){};]*\b)" + name + R"(\s*\()") ||
         has(code, R"(\b)" + name + R"(\s*\([^()]*\)[^(){};]*(override|final))");
}

/// What is wrong with a function that has a body in `code`, or "".
std::string fault_of(const std::string& name, const std::vector<std::string>& expected,
                     const std::string& code) {
  if (expected.empty()) return "";
  if (name == "load_state") {
    const bool is_alone = !has(code, R"(\bsave_state\b)") && !is_used(name, code);
    return is_alone ? "load_state is never called, since there is no save_state." : "";
  }
  const bool is_handler = expected.size() > 1;
  const bool is_bound = is_handler ? std::ranges::count(expected, name) > 0
                                   : has(code, R"(\b)" + expected[0] + R"(\b)");
  if (is_bound || is_used(name, code)) return "";
  const std::string fault = name + " is never called: trainhost knows no function of that name";
  if (const std::string nearest = suggest(name, expected); !nearest.empty()) return fault + nearest;
  if (!is_handler || !has(name, "^[oO]n[_A-Z]")) return "";
  return fmt::format("{}. The handlers are {}.", fault, join(expected));
}

}  // namespace

std::vector<std::string> handler_names() {
  std::vector<std::string> names;
  for (uint32_t type = 0; type < TRAINHOST_EVENT_COUNT; ++type) {
    names.push_back(std::string("on_") + event_name(type));
  }
  names.emplace_back("on_event");
  return names;
}

std::vector<std::string> misspelt_handlers(std::vector<fs::path> sources) {
  for (fs::path& file : sources) file = fs::canonical(file);
  add_included_files(sources);
  std::vector<std::string> parts;
  for (const fs::path& file : sources)
    parts.push_back(without_comments_and_literals(read_file(file)));
  const std::string code = join(parts, "\n");

  const Regex definition(std::string(before_name) + R"((\w+)\s*\(([^()]*)\)[^(){};]*\{)");
  std::vector<std::string> faults;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (Matches each(parts[i].begin(), parts[i].end(), definition); each != Matches(); ++each) {
      const std::string fault =
          fault_of(each->str(2), expected_names(each->str(1), each->str(2), each->str(3)), code);
      if (!fault.empty()) faults.push_back(sources[i].string() + ": " + fault);
    }
  }
  return faults;
}

}  // namespace trainhost
