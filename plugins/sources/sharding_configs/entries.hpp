// A config of another tool: its entries by their dotted names. Each is taken once.
#pragma once

#include <map>
#include <trainhost/plugin.hpp>

#include "base/setting.hpp"

namespace trainhost::sharding {

/// `patterns` are shell patterns with spaces between them.
bool matches_any(std::string_view patterns, const std::string& name);
/// In lower case.
std::string word_of(const Json& value);

class Entries {
 public:
  /// The key holds a JSON object or names a file with one, if it is set.
  explicit Entries(const Setting& key);

  /// Null if it is absent, or "auto".
  Json take(const std::string& name);
  /// Gives its value to one of our keys, which must not have been given another.
  void set(Setting& setting, const std::string& name, Json value) const;
  void move_to(Setting& setting, const std::string& name) { set(setting, name, take(name)); }

  [[noreturn]] void refuse(const std::string& what, const char* advice = "Remove it") const;
  /// Names what only tunes the other tool, and refuses the rest unless it is turned off.
  void finish(const Host& host, std::string_view tuning) const;

 private:
  void add(const std::string& prefix, const Json& object);

  const Setting& key_;
  std::string origin_ = key_.name;
  std::map<std::string, Json> entries_;
};

}  // namespace trainhost::sharding
