// What callbacks have changed in the training: the groups' rates, their members, and what is
// frozen.
#pragma once

#include <trainhost/ext/training.h>

#include <map>
#include <optional>

#include "host/model/network.hpp"

namespace trainhost {

class ParameterGroups {
 public:
  struct Rate {
    double scale = 1;
    std::optional<double> for_one_update;
  };
  using Rates = std::map<uint32_t, Rate>;

  explicit ParameterGroups(Network& network) : network_(network) {}

  [[nodiscard]] uint32_t group_of(const Parameter& parameter) const;
  void set_group(const Parameter& parameter, uint32_t group) { moved_[parameter.name] = group; }
  void set_trainable(const Parameter& parameter, bool trainable);

  [[nodiscard]] double scale_of(uint32_t group) const {
    return rates.contains(group) ? rates.at(group).scale : 1;
  }
  [[nodiscard]] double rate_of(uint32_t group, double scheduled) const;
  /// Gives each parameter its rate for this update.
  void assign_rates(double scheduled) const;
  /// After each update.
  void advance();

  /// Null while nothing has been changed.
  [[nodiscard]] Json save() const;
  void restore(const Json& saved);

  Rates rates;

 private:
  Network& network_;
  std::map<std::string, uint32_t> moved_;
  std::map<std::string, bool> trainable_;  ///< where it differs from the start of the run
};

}  // namespace trainhost
