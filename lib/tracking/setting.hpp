// Where trackers find their settings: options first, then the service's variables and files.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <trainhost/plugin.hpp>
#include <vector>

#include "base/files.hpp"

namespace trainhost {

/// A text setting, and where it came from for messages. Empty if nothing gave it.
struct Setting {
  std::string value;
  std::string source;
  bool is_option = false;  ///< options are saved with checkpoints and given to trackers

  explicit operator bool() const { return !value.empty(); }
  /// This one if it is set.
  [[nodiscard]] Setting otherwise(const Setting& next) const { return *this ? *this : next; }
  /// Throws InputError: "<source> is <value>; <advice>".
  [[noreturn]] void refuse(std::string_view advice) const;
};

/// The first of the variables that is set.
Setting from_environment(std::initializer_list<const char*> variables);
/// The option, or else the variables.
Setting find_setting(Host host, const char* option, std::initializer_list<const char*> variables);
/// The option, or else the run file's run_name, or else the variables.
Setting find_run_name(Host host, const char* option, std::initializer_list<const char*> variables);
/// A list option, or else a variable with commas between the items.
std::vector<std::string> find_list(Host host, const char* option, const char* variable);
/// A key of an INI file that need not exist.
Setting from_ini_file(const fs::path& file, std::string_view section, std::string_view key);
/// The content of the file that an option names.
Setting from_key_file(Host host, const char* option);
/// The password for a machine in $NETRC or ~/.netrc.
Setting from_netrc(std::string_view machine);

/// true, 1, yes or on; false, 0, no or off. Anything else is refused.
bool as_boolean(const Setting& setting, bool when_unset = false);
/// An http or https address without its trailing slashes.
std::string as_server_url(const Setting& setting);
/// Trimmed, and fit for a header. It is never shown.
std::string as_secret(const Setting& setting);

/// The path in a variable, with ~ expanded, or else `usual`.
fs::path path_in(const char* variable, const fs::path& usual);
fs::path home_folder();

/// Other lines never matter. A strict parser would reject a whole file for a repeated key, as in
/// the nested settings of ~/.aws/config, or for "key: value", which Python's clients accept.
std::string ini_value(std::string_view text, std::string_view section, std::string_view key);
std::string netrc_password(std::string_view text, std::string_view machine);

}  // namespace trainhost
