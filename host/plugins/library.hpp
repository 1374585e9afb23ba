// One plugin file, loaded and checked.
#pragma once

#include <trainhost/plugin.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace trainhost {

class IsolatedLibrary;

struct Library {
  std::filesystem::path path;
  /// Copies cut or zero-padded to this host's sizes, with "" for null text.
  trainhost_plugin plugin{};
  trainhost_callbacks callbacks{};
  std::vector<trainhost_option> options;
  IsolatedLibrary* isolated = nullptr;  ///< set if only child processes load it

  /// Loads a file once, however it is reached, and never unloads it: threads and destructors may
  /// still point into its code. Throws an InputError that names the file and the cause.
  static const Library& load(const std::filesystem::path& path);

  /// Checks a descriptor, and copies it. Throws InputError.
  static Library describe(const std::filesystem::path& path, const trainhost_plugin& source);

  /// Whether `path` names a library that is loaded, but is now another file.
  static bool was_replaced(const std::filesystem::path& path);

  [[nodiscard]] std::string id() const { return plugin.id; }
  [[nodiscard]] bool has_flag(uint32_t flag) const { return (plugin.flags & flag) != 0; }
  [[nodiscard]] trainhost_handler handler(uint32_t event_type) const;

  /// Whether it waits to be picked as a model, reader, optimizer, collective or source.
  [[nodiscard]] bool is_provider() const;

  /// The table, or null if it lacks it. A table below `least_size` is refused.
  template <class Table>
  [[nodiscard]] const Table* extension(const char* extension_id, uint32_t least_size) const {
    return static_cast<const Table*>(find_extension(extension_id, least_size));
  }

 private:
  [[nodiscard]] const void* find_extension(const char* extension_id, uint32_t least_size) const;
};

/// "NAME" for a/libNAME.so.
std::string library_stem(const std::filesystem::path& path);

/// Whether a plugin or an instance may have this name.
bool is_plugin_name(std::string_view name);

using FileId = std::pair<uint64_t, uint64_t>;  ///< device and inode

/// Throws if the file is missing, or if any user may change it or its folder, and so choose the
/// code that we run.
FileId check_plugin_file(const std::filesystem::path& path);

}  // namespace trainhost
