#include "host/plugins/library.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <trainhost/ext/collective.h>
#include <trainhost/ext/data.h>
#include <trainhost/ext/model.h>
#include <trainhost/ext/optimizer.h>

#include <algorithm>
#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <list>
#include <trainhost/cpp/error.hpp>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "base/interfaces/isolator.hpp"
#include "base/wording.hpp"
#include "host/plugins/signals.hpp"

namespace trainhost {
namespace {

// The sizes of ABI 1.0, which stay as they are when the structs grow.
constexpr uint32_t least_plugin_size = TRAINHOST_SIZE_THROUGH(trainhost_plugin, flags);
constexpr uint32_t least_callbacks_size = TRAINHOST_SIZE_THROUGH(trainhost_callbacks, on_exit);
constexpr uint32_t least_option_size = TRAINHOST_SIZE_THROUGH(trainhost_option, flags);
constexpr const char* entry_name = "trainhost_plugin_entry";

struct Loaded {
  FileId file;
  Library library;
};

std::list<Loaded>& loaded_libraries() {
  static auto* const all = new std::list<Loaded>;
  return *all;
}

[[noreturn]] void refuse(const fs::path& path, const std::string& cause) {
  throw input_error("cannot load the plugin {}: {}", path.string(), cause);
}

std::string explain_loader_error(std::string reason) {
  const auto mentions = [&](const char* text) { return reason.find(text) != std::string::npos; };
  // Boost wraps the loader's own words: "... message: WORDS): Bad file descriptor".
  if (const size_t label = reason.find("message: "); label != std::string::npos) {
    reason = reason.substr(0, reason.rfind("): ")).substr(label + std::strlen("message: "));
  }
  if (mentions("libtorch") || mentions("libc10") || mentions("N3c10") || mentions("N2at") ||
      mentions("N5torch")) {
    return reason +
           ". It was built for another LibTorch: rebuild it with the one that "
           "trainhost --version names";
  }
  if (mentions("cannot open shared object file")) {
    return "it needs a library that is missing (" + reason +
           "). Install that, or add its folder to LD_LIBRARY_PATH";
  }
  if (mentions("undefined symbol") || mentions("version `")) {
    return reason + ". Rebuild it on this system, with trainhost_add_plugin";
  }
  return "it is not a shared library for this machine (" + reason + "). Rebuild or remove it";
}

/// The loader maps segments without checking that the file holds them, and dies on a short one.
void refuse_if_truncated(const fs::path& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  if (!bytes.starts_with("\177ELF\2") || bytes.size() < 64) return;
  uint64_t section_table = 0;  // e_shoff; the table comes last
  std::memcpy(&section_table, bytes.data() + 40, sizeof section_table);
  if (section_table > bytes.size()) refuse(path, "the file is cut short. Copy or build it again");
}

const trainhost_plugin* call_entry(const fs::path& path) {
  static auto* const handles = new std::list<boost::dll::shared_library>;
  refuse_if_truncated(path);
  try {
    using Mode = boost::dll::load_mode::type;
    handles->emplace_back(path, Mode::rtld_now | Mode::rtld_local);
  } catch (const std::exception& error) {
    refuse(path, explain_loader_error(error.what()));
  }
  if (!handles->back().has(entry_name)) {
    refuse(path,
           fmt::format("it is no trainhost plugin, as it does not export {}. Move it away, or "
                       "see trainhost new-plugin",
                       entry_name));
  }
  const auto& entry = handles->back().get<decltype(trainhost_plugin_entry)>(entry_name);
  const trainhost_plugin* plugin = entry(TRAINHOST_ABI_MAJOR, TRAINHOST_ABI_MINOR);
  if (plugin == nullptr)
    refuse(path, "its entry returned no descriptor. Report this to its author");
  return plugin;
}

void check_versions(const fs::path& path, const trainhost_plugin& plugin) {
  if (!TRAINHOST_HAS(trainhost_plugin, &plugin, required_host_minor)) return;
  if (plugin.abi_major != TRAINHOST_ABI_MAJOR) {
    refuse(path, fmt::format("it was built for ABI {}.{} and this host has ABI {}.{}. Rebuild it "
                             "with this host's SDK",
                             plugin.abi_major, plugin.abi_minor, TRAINHOST_ABI_MAJOR,
                             TRAINHOST_ABI_MINOR));
  }
  if (plugin.required_host_minor > TRAINHOST_ABI_MINOR) {
    refuse(path, fmt::format("it needs ABI {}.{} and this host has ABI {}.{}. Upgrade trainhost",
                             plugin.abi_major, plugin.required_host_minor, TRAINHOST_ABI_MAJOR,
                             TRAINHOST_ABI_MINOR));
  }
}

void check_size(const fs::path& path, std::string_view what, uint32_t size, uint32_t least) {
  if (size >= least) return;
  refuse(path, fmt::format("its {} has struct_size {}, below the {} of ABI 1.0. Set struct_size "
                           "from the SDK's macro",
                           what, size, least));
}

template <class Struct>
Struct copy_sized(const fs::path& path, const char* what, const Struct* source, uint32_t least) {
  check_size(path, what, source->struct_size, least);
  Struct copy{};
  std::memcpy(&copy, source, std::min<size_t>(source->struct_size, sizeof copy));
  return copy;
}

std::vector<trainhost_option> read_options(const fs::path& path, const trainhost_plugin& plugin) {
  std::vector<trainhost_option> options;
  for (const auto* const* each = plugin.options; each != nullptr && *each != nullptr; ++each) {
    trainhost_option option = copy_sized(path, "option", *each, least_option_size);
    const std::string_view name = option.name == nullptr ? "" : option.name;
    const bool is_taken =
        name == "library" || name == "on_error" ||
        std::ranges::any_of(options, [&](const auto& other) { return name == other.name; });
    if (!is_plugin_name(name) || is_taken || option.type > TRAINHOST_TYPE_OBJECT) {
      refuse(path, fmt::format("its option \"{}\" has an invalid, reserved or repeated name, or an "
                               "unknown type. Report this to its author",
                               name));
    }
    if (option.help == nullptr) option.help = "";
    options.push_back(option);
  }
  return options;
}

void refuse_if_world_writable(const fs::path& path) {
  if ((fs::status(path).permissions() & fs::perms::others_write) == fs::perms::none) return;
  throw input_error(
      "any user can write to {0}, so trainhost will not run code from it. "
      "Move the plugin, or run: chmod o-w {1}",
      path.string(), shell_word(path.string()));
}

FileId file_id(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    refuse(path, std::generic_category().message(errno) + ". Check the path");
  }
  return {status.st_dev, status.st_ino};
}

}  // namespace

Library Library::describe(const fs::path& path, const trainhost_plugin& source) {
  check_versions(path, source);
  Library library;
  library.path = path;
  trainhost_plugin& plugin = library.plugin =
      copy_sized(path, "descriptor", &source, least_plugin_size);
  for (const char** text :
       {&plugin.id, &plugin.version, &plugin.description, &plugin.provides, &plugin.metrics}) {
    if (*text == nullptr) *text = "";
  }
  if (!is_plugin_name(plugin.id)) {
    refuse(path, "its id must consist of letters, digits, _ and -. Report this to its author");
  }
  if (plugin.callbacks != nullptr) {
    library.callbacks = copy_sized(path, "callback table", plugin.callbacks, least_callbacks_size);
  }
  library.options = read_options(path, plugin);
  return library;
}

const Library& Library::load(const fs::path& path) {
  const FileId file = file_id(path);
  for (const Loaded& each : loaded_libraries()) {
    if (each.file == file) return each.library;
  }
  const fs::path absolute = fs::absolute(path).lexically_normal();
  if (was_replaced(absolute)) {
    refuse(path, "another file of that name is loaded already. Give the new one a new name");
  }
  check_plugin_file(path);
  const signals::Calling calling(absolute.c_str(), "loading");
  Library library = describe(absolute, *call_entry(absolute));
  return loaded_libraries().emplace_back(file, std::move(library)).library;
}

bool Library::was_replaced(const fs::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 &&
         std::ranges::any_of(loaded_libraries(), [&](const Loaded& each) {
           return each.library.path == path && each.file.second != status.st_ino;
         });
}

trainhost_handler Library::handler(uint32_t event_type) const {
  trainhost_handler slot = nullptr;
  const size_t offset = offsetof(trainhost_callbacks, on_init_end) + event_type * sizeof slot;
  std::memcpy(static_cast<void*>(&slot), reinterpret_cast<const char*>(&callbacks) + offset,
              sizeof slot);
  return slot;
}

bool Library::is_provider() const {
  constexpr const char* picked[] = {TRAINHOST_EXT_MODEL, TRAINHOST_EXT_DATA,
                                    TRAINHOST_EXT_OPTIMIZER, TRAINHOST_EXT_COLLECTIVE};
  return (plugin.callbacks == nullptr && *plugin.provides != '\0') ||
         std::ranges::any_of(picked, [&](const char* each) { return find_extension(each, 0); });
}

const void* Library::find_extension(const char* extension_id, uint32_t least_size) const {
  const void* table = isolated == nullptr ? nullptr : isolated->extension(extension_id);
  if (plugin.get_extension != nullptr) table = plugin.get_extension(extension_id);
  if (table != nullptr) {
    check_size(path, extension_id, *static_cast<const uint32_t*>(table), least_size);
  }
  return table;
}

std::string library_stem(const fs::path& path) {
  std::string name = path.filename().string();
  if (!name.ends_with(".so")) return name;
  name.resize(name.size() - 3);
  return name.starts_with("lib") ? name.substr(3) : name;
}

bool is_plugin_name(std::string_view name) {
  return !name.empty() && name.size() <= 128 && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
}

FileId check_plugin_file(const fs::path& path) {
  const FileId id = file_id(path);
  const fs::path folder = fs::absolute(path).lexically_normal().parent_path();
  for (const fs::path& part : {path, folder, fs::canonical(path).parent_path()})
    refuse_if_world_writable(part);
  return id;
}

}  // namespace trainhost
