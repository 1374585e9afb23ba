// JSON in the form that crosses the ABI.
#pragma once

#include <trainhost/plugin.h>

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace trainhost {

/// Owns a trainhost_value and all that it points to.
class ValueTree {
 public:
  explicit ValueTree(const Json& json) { add(json, ""); }
  ValueTree(const ValueTree&) = delete;
  ValueTree& operator=(const ValueTree&) = delete;

  [[nodiscard]] const trainhost_value* root() const { return &nodes_.front().value; }
  /// A member of the root, or null.
  [[nodiscard]] const trainhost_value* find(std::string_view key) const;

 private:
  struct Node {
    trainhost_value value{};
    std::string text, json, key;
    std::vector<const trainhost_value*> items;
  };
  const trainhost_value* add(const Json& json, const std::string& key);

  std::deque<Node> nodes_;
};

}  // namespace trainhost
