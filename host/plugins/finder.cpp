#include "host/plugins/finder.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <trainhost/cpp/error.hpp>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/install_paths.hpp"
#include "base/interfaces/isolator.hpp"
#include "base/text.hpp"
#include "host/plugins/isolation.hpp"

namespace trainhost {
namespace {

struct Offer {
  std::string pattern;
  fs::path file;
};

std::vector<fs::path> libraries_in(const fs::path& folder) {
  std::vector<fs::path> files;
  if (!fs::is_directory(folder)) return files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (entry.path().extension() == ".so" && !is_hidden) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void add_offer(std::vector<Offer>& offers, std::string_view kind, const std::string& entry,
               const fs::path& file) {
  if (entry.starts_with(std::string(kind) + ":"))
    offers.push_back({entry.substr(kind.size() + 1), file});
}

std::vector<Offer> offers_of(std::string_view kind, const std::vector<const Library*>& libraries) {
  std::vector<Offer> offers;
  for (const Library* library : libraries) {
    for (const std::string& entry : split(library->plugin.provides, " ")) {
      add_offer(offers, kind, entry, library->path);
    }
  }
  return offers;
}

std::vector<Offer> bundled_offers(std::string_view kind) {
  std::vector<Offer> offers;
  const std::vector<std::string> words =
      split(read_file(bundled_plugins_dir() / "catalog.txt"), " \n");
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    add_offer(offers, kind, words[i], bundled_plugins_dir() / ("lib" + words[i + 1] + ".so"));
  }
  return offers;
}

fs::path best_match(const std::vector<Offer>& offers, const std::string& name) {
  const Offer* best = nullptr;
  for (const Offer& offer : offers) {
    if (::fnmatch(offer.pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0 &&
        (best == nullptr || offer.pattern.size() > best->pattern.size())) {
      best = &offer;
    }
  }
  return best == nullptr ? fs::path() : best->file;
}

}  // namespace

Finder::Finder(const std::vector<std::string>& plugin_dirs, std::set<std::string> isolated)
    : folders_{"plugins"}, isolated_(std::move(isolated)) {
  for (const std::string& folder : split(environment("TRAINHOST_PLUGIN_PATH"), ":")) {
    folders_.emplace_back(expand_home(folder));
  }
  for (const std::string& folder : plugin_dirs) {
    if (!fs::is_directory(expand_home(folder))) {
      throw input_error("--plugin_dir {}: there is no such folder. Check the path", folder);
    }
    folders_.emplace_back(expand_home(folder));
  }
}

std::vector<fs::path> Finder::files_in_folders() const {
  std::vector<fs::path> files;
  for (const fs::path& folder : folders_) {
    for (const fs::path& file : libraries_in(folder))
      files.push_back(fs::absolute(file).lexically_normal());
  }
  return files;
}

std::vector<fs::path> Finder::bundled_files() { return libraries_in(bundled_plugins_dir()); }

fs::path Finder::find(const std::string& name_or_path) const {
  const bool is_local_file = name_or_path.ends_with(".so") && fs::exists(name_or_path);
  if (is_local_file || name_or_path.find('/') != std::string::npos) return name_or_path;

  const std::string name = library_stem(name_or_path);
  std::vector<std::string> names;
  for (const std::vector<fs::path>& files : {files_in_folders(), bundled_files()}) {
    for (const fs::path& file : files) {
      if (names.emplace_back(library_stem(file)) == name) return file;
    }
  }
  const std::string nearest = suggest(name, names);
  throw input_error("there is no plugin named \"{}\"{}", name,
                    nearest.empty() ? ". trainhost plugins lists them" : nearest);
}

const Library& Finder::load(const std::string& reference) const {
  if (names_python(reference)) return load_isolated(reference);
  const fs::path file = find(reference);
  const auto is_named = [&](const Library& library) {
    return isolated_.contains(library.id()) || isolated_.contains(library_stem(file));
  };
  if (!isolated_.contains("all") && !isolated_.contains(library_stem(file))) {
    const Library& library = Library::load(file);  // only so can we learn its id
    if (!is_named(library)) return library;
  }
  const Library& library = load_isolated(file.native());
  if (!library.is_provider()) return library;
  library.isolated->drop_spare_process();
  if (!is_named(library)) return Library::load(file);
  throw input_error(
      "{} is no callback. Models, readers, optimizers and collectives work in the host's own "
      "memory, so take it out of isolate",
      library.id());
}

const Library* Finder::provider(std::string_view kind, const std::string& name,
                                const std::vector<const Library*>& preferred) {
  fs::path file = best_match(offers_of(kind, preferred), name);
  for (const Library* library : preferred) {
    if (library->path == file) return library;  // it may be isolated
  }
  file = bundled_provider_file(kind, name);
  return file.empty() ? nullptr : &Library::load(file);
}

fs::path Finder::bundled_provider_file(std::string_view kind, const std::string& name) {
  return best_match(bundled_offers(kind), name);
}

std::vector<std::string> Finder::patterns(std::string_view kind,
                                          const std::vector<const Library*>& preferred) {
  std::vector<std::string> patterns;
  for (const std::vector<Offer>& offers : {offers_of(kind, preferred), bundled_offers(kind)}) {
    for (const Offer& offer : offers) patterns.push_back(offer.pattern);
  }
  return patterns;
}

}  // namespace trainhost
