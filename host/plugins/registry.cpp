#include "host/plugins/registry.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/logging.hpp"
#include "base/text.hpp"
#include "base/value_types.hpp"
#include "host/plugins/isolation.hpp"
#include "host/plugins/options.hpp"

namespace trainhost {
namespace {

/// To Trainer, all is the installed packages. Nothing goes to a service that is not set up.
Json all_loggers(const Settings& settings) {
  std::vector<std::string> names;
  for (const auto& [name, variable] : settings.rules["report_to_all"].items()) {
    const std::string needed = variable;
    if (needed.empty() || !environment(needed.c_str()).empty()) names.push_back(name);
  }
  logging::info("report_to is all, which here is: " + join(names));
  return names;
}

/// Those of report_to, and those that other keys load.
std::vector<std::string> loggers_named(const Settings& settings) {
  const ListSetting& report_to = settings.logging.report_to;
  std::vector<std::string> names;
  for (const auto& [key, plugin] : settings.rules["loads"].items()) {
    if (settings.find(key)->json() == true) names.push_back(plugin);
  }
  for (const Json& item :
       report_to() == Json::array({"all"}) ? all_loggers(settings) : report_to()) {
    if (!item.is_string() || item == "all")
      report_to.refuse("must be all, or list names: {}", join(Finder::patterns("report_to", {})));
    if (item == "none") continue;
    const fs::path file = Finder::bundled_provider_file("report_to", item);
    names.push_back(file.empty() ? item.get<std::string>() : library_stem(file));
  }
  return names;
}

/// The stem of the library behind a name in `isolate`. All its instances are isolated.
std::string isolated_stem(const LoggingSettings& settings, const Json& name) {
  if (!name.is_string()) settings.isolate.refuse("must list names of callbacks, or be all");
  const Json instance = settings.plugins.is_set() ? settings.plugins().value(name, Json()) : Json();
  if (instance.contains("library") && instance["library"].is_string())
    return library_stem(instance["library"].get<std::string>());
  const fs::path logger = Finder::bundled_provider_file("report_to", name);
  return library_stem(logger.empty() ? fs::path(name.get<std::string>()) : logger);
}

std::set<std::string> isolated_stems(const LoggingSettings& settings) {
  std::set<std::string> stems;
  for (const Json& name : settings.isolate()) stems.insert(isolated_stem(settings, name));
  return stems;
}

/// With its file, if it names one, looked up beside the run file first.
std::string locate(const Settings& settings, const std::string& reference) {
  const std::string file = file_part(reference);
  return file.empty() ? reference : settings.locate(file) + reference.substr(file.size());
}

OnError take_on_error(Json& given, const Library& library, const std::string& owner) {
  constexpr trainhost_option declared[] = {
      {.type = TRAINHOST_TYPE_STRING, .name = "on_error", .choices = "fail|warn|disable"}};
  const Json chosen =
      resolve_options(declared, {{"on_error", given.value("on_error", Json())}}, owner)["on_error"];
  given.erase("on_error");
  if (chosen.is_null())
    return library.has_flag(TRAINHOST_PLUGIN_LOGGER) ? OnError::warn : OnError::fail;
  if (chosen == "warn") return OnError::warn;
  return chosen == "disable" ? OnError::disable : OnError::fail;
}

}  // namespace

PluginRegistry::PluginRegistry(const Settings& settings, const CommandLine& line)
    : settings_(&settings), finder_(line.plugin_dirs, isolated_stems(settings.logging)) {
  for (const std::string& name : line.disabled_plugins) disabled_.insert(library_stem(name));
  for (const fs::path& file : finder_.files_in_folders()) {
    if (!is_disabled(library_stem(file))) add(finder_.load(file), true);
  }
  std::vector<std::string> named = loggers_named(settings);
  named.insert(named.begin(), {"progress", "control"});
  named.insert(named.end(), line.plugins.begin(), line.plugins.end());
  for (const std::string& name : named) {
    if (!is_disabled(library_stem(name))) add(finder_.load(name), false);
  }
  add_configured();
  for (const Assignment& assignment : line.assignments) assign(assignment);
  check_isolated();
  for (const std::string& name : disabled_) {
    if (!disabled_and_seen_.contains(name)) {
      logging::warn("--no_plugin {} has no effect: nothing of that name is loaded", name);
    }
  }
}

void PluginRegistry::check_isolated() {
  const LoggingSettings& settings = settings_->logging;
  std::vector<std::string> callbacks;
  std::set<std::string> isolated;
  for (const Entry& entry : entries_) {
    if (!entry.library->is_provider()) callbacks.push_back(entry.name);
    if (entry.library->isolated != nullptr)
      isolated.insert({entry.library->id(), library_stem(entry.library->path), entry.name});
  }
  for (const Json& name : settings.isolate()) {
    const std::string stem = isolated_stem(settings, name);
    if (stem == "all" || names_python(name) || isolated.contains(stem) || isolated.contains(name) ||
        disabled_.contains(stem) || disabled_.contains(name))
      continue;
    settings.isolate.refuse(
        "names {}, which is not among this run's callbacks ({}). Load it with --plugin. Models, "
        "readers, optimizers and collectives cannot be isolated",
        name.get<std::string>(), join(callbacks));
  }
  if (isolated.empty()) settings.plugin_timeout.warn_of_no_effect("no plugin is isolated");
}

bool PluginRegistry::is_disabled(const std::string& name) {
  if (disabled_.contains(name)) disabled_and_seen_.insert(name);
  return disabled_.contains(name);
}

bool PluginRegistry::add(const Library& library, bool is_from_folder) {
  const auto holder = [&](const std::string& name) {
    return std::ranges::find(entries_, name, &Entry::name);
  };
  if (std::ranges::count(entries_, &library, &Entry::library) > 0 || is_disabled(library.id()))
    return false;
  // A second library with the same id goes by its file's name.
  const std::string name =
      holder(library.id()) == entries_.end() ? library.id() : library_stem(library.path);
  if (const auto other = holder(name); other != entries_.end()) {
    throw input_error("{} and {} are both the plugin {}. Remove or rename one",
                      other->library->path.string(), library.path.string(), name);
  }
  entries_.push_back({name, &library, Json::object(), name, is_from_folder});
  return true;
}

void PluginRegistry::add_configured() {
  const ObjectSetting& configured = settings_->logging.plugins;
  for (const auto& [name, value] : configured().items()) {
    Json given = value.is_null() ? Json::object() : value;
    const Json library_name = given.is_object() ? given.value("library", Json(name)) : Json();
    if (!is_plugin_name(name) || !library_name.is_string()) {
      configured.refuse(
          R"(has a bad entry "{}". Write {{"NAME": {{"library": "NAME or PATH", "OPTION": 1}}}}, )"
          "with letters, digits, _ and - in NAME",
          name);
    }
    const bool names_library = given.erase("library") > 0;
    const bool is_left_out = is_disabled(name);
    if (is_left_out || is_disabled(library_stem(library_name.get<std::string>()))) continue;

    const auto namesake = std::ranges::find(entries_, name, &Entry::name);
    const Library& library = namesake != entries_.end() && !names_library
                                 ? *namesake->library
                                 : finder_.load(locate(*settings_, library_name));
    Entry entry{name, &library, std::move(given), configured.at_origin(name)};
    // A library that is in a folder or was named as well makes no instance besides the configured.
    const auto unconfigured = std::ranges::find_if(entries_, [&](const Entry& each) {
      return each.name == name || (each.library == &library && !configured().contains(each.name));
    });
    if (unconfigured == entries_.end()) {
      entries_.push_back(std::move(entry));
    } else {
      entry.is_from_folder = unconfigured->is_from_folder && unconfigured->library == &library;
      *unconfigured = std::move(entry);
    }
  }
}

void PluginRegistry::assign(const Assignment& assignment) {
  const std::string& name = assignment.owner;
  if (assignment.is_for_a_key() || disabled_.contains(name)) return;
  auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) {
    const Library& library = finder_.load(name);
    if (library.is_provider()) add(library, false);
    entry = std::ranges::find(entries_, &library, &Entry::library);
  }
  if (entry == entries_.end()) {
    throw input_error("--set {0}.{1}: that plugin is not loaded. Add --plugin {0}", name,
                      assignment.option);
  }
  entry->given[assignment.option] = as_untyped(assignment.text);
}

Json PluginRegistry::public_settings() const {
  Json values = settings_->without_plugin_options();
  values["plugins"] = Json::object();
  // They change no result, so a resumed run and a tracker must not see them change.
  values["isolate"] = values["plugin_timeout"] = nullptr;
  for (const InstanceSpec& spec : callbacks()) {
    Json& options = values["plugins"][spec.name] = spec.public_options();
    if (spec.name != spec.library->id()) options["library"] = spec.library->id();
  }
  return values;
}

InstanceSpec PluginRegistry::resolve(const Entry& entry) const {
  Json given = entry.given;
  const OnError on_error = take_on_error(given, *entry.library, entry.origin);
  const auto locate = [&](const std::string& path) { return settings_->locate(path); };
  return {entry.name,
          entry.library,
          resolve_options(entry.library->options, given, entry.origin, locate),
          on_error,
          entry.is_from_folder,
          settings_->logging.plugin_timeout()};
}

std::vector<InstanceSpec> PluginRegistry::callbacks() const {
  std::vector<InstanceSpec> specs;
  for (const Entry& entry : entries_) {
    if (!entry.library->is_provider()) specs.push_back(resolve(entry));
  }
  return specs;
}

std::vector<const Library*> PluginRegistry::libraries() const {
  std::vector<const Library*> libraries;
  libraries.reserve(entries_.size());
  for (const Entry& entry : entries_) libraries.push_back(entry.library);
  return libraries;
}

InstanceSpec PluginRegistry::pick(const Library& library, const Setting& key, const Json& options) {
  if (disabled_.contains(library.id())) {
    key.refuse("needs the plugin {0}. Drop --no_plugin {0}", library.id());
  }
  Entry entry{library.id(), &library, Json::object()};
  if (const auto known = std::ranges::find(entries_, &library, &Entry::library);
      known != entries_.end()) {
    known->was_picked = true;
    entry = *known;
  }
  for (const auto& [name, value] : options.items()) {
    if (!entry.given.contains(name) || untyped_text(entry.given[name]) == nullptr)
      entry.given[name] = value;
  }
  entry.origin = key.at_origin(entry.name);
  entry.is_from_folder = false;  // the run cannot go on without it
  return resolve(entry);
}

std::optional<InstanceSpec> PluginRegistry::find_provider(std::string_view kind,
                                                          const std::string& name,
                                                          const Setting& key, const Json& options) {
  const Library* library = Finder::provider(kind, name, libraries());
  if (library == nullptr) return std::nullopt;
  return pick(*library, key, options);
}

InstanceSpec PluginRegistry::named_provider(const std::string& name, const Setting& key,
                                            const Json& options) {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry != entries_.end()) return pick(*entry->library, key, options);
  return pick(Library::load(finder_.find(locate(*settings_, name))), key, options);
}

std::vector<std::string> PluginRegistry::patterns(std::string_view kind) const {
  return Finder::patterns(kind, libraries());
}

void PluginRegistry::warn_of_unused() const {
  for (const Entry& entry : entries_) {
    if (entry.library->is_provider() && !entry.was_picked &&
        (!entry.is_from_folder || !entry.given.empty())) {
      logging::warn("the plugin {} has no effect: nothing in this run needs what it provides ({})",
                    entry.name, entry.library->plugin.provides);
    }
  }
}

std::vector<InstanceSpec> PluginRegistry::rescan() {
  std::erase_if(entries_, [](const Entry& each) {
    return each.is_from_folder && !fs::exists(each.library->path);
  });
  std::vector<InstanceSpec> appeared;
  for (const fs::path& file : finder_.files_in_folders()) {
    const size_t known = entries_.size();
    try {
      if (is_disabled(library_stem(file)) || !add(finder_.load(file), true)) continue;
      if (!entries_.back().library->is_provider()) appeared.push_back(resolve(entries_.back()));
    } catch (const Error& error) {
      logging::warn(error.what());
      if (entries_.size() > known) entries_.pop_back();  // every checkpoint resolves them all
    }
  }
  return appeared;
}

}  // namespace trainhost
