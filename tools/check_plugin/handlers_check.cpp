// Lists the events that a plugin hears, and looks for handlers that a misspelling has cut off.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "tools/check_plugin/checks.hpp"
#include "tools/check_plugin/misspelt_handlers.hpp"
#include "tools/heard_events.hpp"

namespace trainhost {
namespace {

/// The name of a type that plugin.hpp catches, which stays in a stripped library too.
constexpr std::string_view cpp_layer_mark = "N9trainhost9HostErrorE";
/// A symbol that trainhost_add_plugin defines.
constexpr std::string_view checked_mark = "trainhost_handlers_checked";

/// The source files that the symbol table or the debugging information names, and the usual one.
std::set<fs::path> source_names(const Library& library, const std::vector<std::string>& strings) {
  std::set<fs::path> names;
  for (const std::string& text : strings) {
    if (text.ends_with(".cpp") || text.ends_with(".cc") || text.ends_with(".cxx")) {
      names.insert(fs::path(text).filename());
    }
  }
  if (names.empty()) names = {library_stem(library.path) + ".cpp", library.id() + ".cpp"};
  return names;
}

/// Whether the file has TRAINHOST_PLUGIN, and does not give it another id.
bool defines(const fs::path& file, const std::string& id) {
  std::error_code unreadable;
  if (!fs::is_regular_file(file, unreadable) || ::access(file.c_str(), R_OK) != 0) return false;
  std::string text = read_file(file);
  std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
  const size_t macro = std::min(text.find("TRAINHOST_PLUGIN("), text.find("TRAINHOST_TRACKER("));
  if (macro == std::string::npos) return false;
  return text.find(".id=\"", macro) == std::string::npos ||
         text.find(".id=\"" + id + '"', macro) != std::string::npos;
}

/// Where to look, nearest first: beside the library and above it, and then one folder down.
std::vector<std::vector<fs::path>> folders_by_distance(const PluginUnderTest& tested) {
  const fs::path beside = fs::canonical(tested.request.library).parent_path();
  const fs::path above = beside.parent_path();
  std::vector<std::vector<fs::path>> rings = {
      {beside}, {above}, {above.parent_path()}, {tested.working_dir}};
  for (const fs::path& folder : {beside, above, tested.working_dir}) {
    std::vector<fs::path>& ring = rings.emplace_back();
    std::error_code unreadable;
    for (const fs::path& entry : fs::directory_iterator(folder, unreadable)) ring.push_back(entry);
  }
  return rings;
}

/// None if two files are equally likely: to blame the wrong one would be worse.
std::vector<fs::path> find_sources(const PluginUnderTest& tested, const std::set<fs::path>& names) {
  for (const std::vector<fs::path>& ring : folders_by_distance(tested)) {
    std::vector<fs::path> found;
    for (const fs::path& folder : ring) {
      for (const fs::path& name : names) {
        if (defines(folder / name, tested.library().id())) found.push_back(folder / name);
      }
    }
    if (found.empty()) continue;
    if (found.size() > 1) return {};
    for (const fs::path& name : names) {
      const fs::path other = found[0].parent_path() / name;
      if (other != found[0] && fs::is_regular_file(other)) found.push_back(other);
    }
    return found;
  }
  return {};
}

/// A member that is defined outside its class leaves a symbol such as
/// _ZN4Mine10on_evaluteERN9trainhost5EventE. That does not say whether anything calls it, so it
/// counts only if its name is close to that of a handler which the plugin lacks.
void check_symbols(const Library& library, const std::vector<std::string>& strings) {
  const std::vector<std::string> handlers = handler_names();
  std::vector<std::string> lacking;
  for (uint32_t type = 0; type < TRAINHOST_EVENT_COUNT; ++type) {
    if (library.handler(type) == nullptr) lacking.push_back(handlers[type]);
  }
  for (const std::string& symbol : strings) {
    const size_t start = symbol.rfind("on_");
    if (!symbol.starts_with("_ZN") || !symbol.ends_with("9trainhost5EventE") ||
        start == std::string::npos)
      continue;
    const std::string name = symbol.substr(start, symbol.find('E', start) - start);
    const bool is_whole = symbol.substr(0, start).ends_with(std::to_string(name.size()));
    if (!is_whole || std::ranges::count(handlers, name) > 0 || suggest(name, lacking).empty())
      continue;
    throw Error(fmt::format(
        "trainhost knows no function named {}{} If it is a helper, give the sources with --source",
        name, suggest(name, lacking)));
  }
}

/// Throws if it finds one, and returns whether it could look.
bool look_for_misspellings(const PluginUnderTest& tested) {
  std::vector<fs::path> sources(tested.request.sources.begin(), tested.request.sources.end());
  if (sources.empty()) {
    const MappedFile file(tested.request.library);
    // In C and Rust, the compiler refuses a misspelt slot.
    if (file.bytes().find(cpp_layer_mark) == std::string::npos ||
        file.bytes().find(checked_mark) != std::string::npos)
      return true;
    const std::vector<std::string> strings = split(file.bytes(), std::string_view("\0", 1));
    sources = find_sources(tested, source_names(tested.library(), strings));
    if (sources.empty()) {
      check_symbols(tested.library(), strings);
      return false;
    }
  }
  const std::vector<std::string> faults = misspelt_handlers(sources);
  if (faults.empty()) return true;
  throw Error(join(faults, "\n      ") +
              "\n      Rename the function, or mark it [[maybe_unused]] if that is what you want");
}

}  // namespace

void check_handlers(const PluginUnderTest& tested) {
  const std::string heard = "it hears " + heard_events_in_words(tested.library());
  bool could_look = false;
  try {
    could_look = look_for_misspellings(tested);
  } catch (const Error& error) {
    throw Error(fmt::format("{}\n      {}", heard, error.what()));
  }
  if (!could_look) {
    throw NotApplicable(heard +
                        ". Its source was not found, so a misspelt handler may have gone unseen: "
                        "add --source FILE");
  }
  tested.remark = heard;
}

}  // namespace trainhost
