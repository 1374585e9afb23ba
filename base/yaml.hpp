// YAML from users' files, as JSON.
#pragma once

#include <vector>

#include "base/json.hpp"

namespace trainhost {

struct YamlMember {
  std::string key;
  Json value;
  std::string text;  ///< of a scalar, as written, for a reader that knows its type
  int line = 0;
};

/// The members of a mapping, in order. Of the plain scalars, only null, true, false and numbers
/// are not text, so that `no` stays a word. Throws an InputError that names `origin` and the line.
std::vector<YamlMember> parse_yaml_mapping(const std::string& text, const std::string& origin);

}  // namespace trainhost
