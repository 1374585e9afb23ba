// Where plugins are: the user's folders, then the bundled ones.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "host/plugins/library.hpp"

namespace trainhost {

class Finder {
 public:
  /// ./plugins, the folders of TRAINHOST_PLUGIN_PATH, and these. `isolated` has the stems or ids of
  /// the libraries to leave to child processes, or "all".
  explicit Finder(const std::vector<std::string>& plugin_dirs, std::set<std::string> isolated = {});

  /// Every .so in the user's folders, each folder in name order.
  [[nodiscard]] std::vector<std::filesystem::path> files_in_folders() const;
  [[nodiscard]] static std::vector<std::filesystem::path> bundled_files();

  /// The file of "NAME", "libNAME.so" or a path. Throws an InputError with the nearest name.
  [[nodiscard]] std::filesystem::path find(const std::string& name_or_path) const;
  /// Loads that file or a Python callback, here or in a child process.
  [[nodiscard]] const Library& load(const std::string& reference) const;

  /// The library whose `provides` has the longest pattern of that kind that matches `name`, among
  /// `preferred` or else the bundled ones. Null if there is none.
  [[nodiscard]] static const Library* provider(std::string_view kind, const std::string& name,
                                               const std::vector<const Library*>& preferred);
  /// The same among the bundled ones, without loading it. Empty if there is none.
  [[nodiscard]] static std::filesystem::path bundled_provider_file(std::string_view kind,
                                                                   const std::string& name);
  /// All patterns of a kind, for a message.
  [[nodiscard]] static std::vector<std::string> patterns(
      std::string_view kind, const std::vector<const Library*>& preferred);

 private:
  std::vector<std::filesystem::path> folders_;
  std::set<std::string> isolated_;
};

}  // namespace trainhost
