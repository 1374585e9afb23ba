#include "lib/tracking/names.hpp"

namespace trainhost {

std::string grouped_name(std::string_view metric) {
  std::string name(metric);
  if (name.find('/') != std::string::npos) return name;
  if (name.starts_with("eval_") || name.starts_with("test_")) {
    name[name.find('_')] = '/';
    return name;
  }
  return "train/" + name;
}

}  // namespace trainhost
