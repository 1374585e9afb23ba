#include "host/plugins/isolation.hpp"

#include <map>

#include "base/files.hpp"
#include "base/interfaces/isolator.hpp"
#include "host/plugins/finder.hpp"

#include <trainhost/cpp/error.hpp>

namespace trainhost {

std::string file_part(const std::string& reference) {
  if (reference.ends_with(".so") || reference.ends_with(".py")) return reference;
  const std::string before_class = reference.substr(0, reference.rfind(':'));
  return before_class.ends_with(".py") ? before_class : "";
}

bool names_python(const std::string& reference) {
  const std::string file = file_part(reference);
  if (!file.empty()) return file.ends_with(".py");
  return reference.find(':') != std::string::npos && reference.find('/') == std::string::npos;
}

const Library& load_isolated(const std::string& reference) {
  struct Loaded {
    std::unique_ptr<IsolatedLibrary> isolated;
    Library library;
  };
  // Its destructor ends the processes that were never given an instance.
  static std::map<std::pair<FileId, std::string>, Loaded> all;

  const bool is_python = names_python(reference);
  const std::string file = is_python ? file_part(reference) : reference;
  const std::string rest = reference.substr(file.size());
  const std::pair key(file.empty() ? FileId() : check_plugin_file(file), rest);
  if (const auto known = all.find(key); known != all.end()) return known->second.library;

  const Library* isolator = Finder::provider("interface", IsolatorExtension::id, {});
  if (isolator == nullptr) throw Error("a bundled plugin is missing. Install trainhost again");
  const fs::path path = file.empty() ? fs::path(rest) : fs::absolute(file).lexically_normal();
  Loaded loaded{isolator->extension<IsolatorExtension>(IsolatorExtension::id, 0)
                    ->open(file.empty() ? rest : path.string() + rest, is_python)};
  loaded.library = Library::describe(path, loaded.isolated->descriptor());
  loaded.library.isolated = loaded.isolated.get();
  return all.emplace(key, std::move(loaded)).first->second.library;
}

}  // namespace trainhost
