// Which rows of train_file are kept from training. The saved model remembers, so that it is never
// scored on rows that it learned from.
#pragma once

#include <cstdint>

#include "host/config/settings.hpp"

namespace trainhost {

struct HeldOut {
  double percentage = 0;
  int64_t seed = 0;  ///< picks a table's rows

  /// `saved` is the "held_out" of the weights that the run starts with, or null. If they are its
  /// own, a run that trains keeps it whatever else has changed. `file` is the identity of
  /// train_file.
  static HeldOut decide(const Settings& settings, const Json& saved, bool is_own, const Json& file);

  [[nodiscard]] Json to_json(const Json& file) const {
    return {{"percentage", percentage}, {"seed", seed}, {"file", file}};
  }
};

}  // namespace trainhost
