// Keys with the trait any_form, which hold the configs of other tools. See object.hpp.
#pragma once

#include "base/setting.hpp"

namespace trainhost {

class ForeignConfigs {
 public:
  static constexpr const char* id = "foreign_configs";

  struct Request {};

  virtual ~ForeignConfigs() = default;

  /// Sets our keys from them. Refuses what has no counterpart, or contradicts a key that was given.
  virtual void translate(const FindSetting& key) const = 0;
};

}  // namespace trainhost
