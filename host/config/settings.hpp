// A run's settings: the defaults, the run file and the flags, merged and checked.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/json.hpp"
#include "host/config/command_line.hpp"
#include "host/config/keys.hpp"

namespace trainhost {

class Settings {
 public:
  /// Throws InputError.
  static Settings load(const CommandLine& line);
  /// Each key is checked, but not whether they make a run together.
  static Settings load_without_checks(const CommandLine& line);

  [[nodiscard]] const Json& operator[](const std::string& key) const { return values_.at(key); }
  [[nodiscard]] bool is_set(const std::string& key) const { return !(*this)[key].is_null(); }
  [[nodiscard]] bool flag(const std::string& key) const { return (*this)[key] == true; }
  [[nodiscard]] int64_t integer(const std::string& key) const { return (*this)[key]; }
  [[nodiscard]] double number(const std::string& key) const { return (*this)[key]; }
  /// "" if it is not set.
  [[nodiscard]] std::string text(const std::string& key) const;

  /// Whether the user gave the key a value other than its default.
  [[nodiscard]] bool was_changed(const std::string& key) const;
  /// Where the user gave it: "run.json, line 4" or "the command line". "" for a default.
  [[nodiscard]] std::string origin(const std::string& key) const;
  /// Throws an InputError: "<origin>: <key> <problem>".
  [[noreturn]] void refuse(const std::string& key, const std::string& problem) const;

  /// Empty if there is none.
  [[nodiscard]] const std::filesystem::path& run_file() const { return run_file_; }
  /// An input path with `~` expanded. A relative one is the one beside the run file, if that
  /// exists.
  [[nodiscard]] std::string locate(const std::string& path) const;

  /// All keys but those that hold plugins' options, which may be secret.
  [[nodiscard]] Json without_plugin_options() const;

  /// For a value that the host works out.
  void set(const std::string& key, Json value) { values_[key] = std::move(value); }

 private:
  void read_file(const std::filesystem::path& path);
  void use_bundled_example();
  void give(std::string key, Json value, const std::string& origin);
  void give_known(const Key& known, Json value);
  void give_foreign(const std::string& key, const Json& value, const std::string& origin);
  void assign_option(const std::string& assignment);
  void assign_optimizer_option(const std::string& option, const std::string& text);

  Json values_;
  std::map<std::string, std::string> origins_;
  std::vector<std::string> inert_keys_;
  std::vector<std::string> problems_;  ///< with single keys, to be reported together
  std::filesystem::path run_file_;
};

/// Fills in the defaults that depend on other keys, and refuses combinations that cannot work.
void resolve_dependent_keys(Settings& settings);

/// Whether the run needs validation data.
bool evaluates(const Settings& settings);

}  // namespace trainhost
