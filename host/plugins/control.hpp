// The flags that callbacks raise, merged so that their order cannot matter.
#pragma once

#include <trainhost/plugin.h>

#include <cstdint>

namespace trainhost {

struct Control {
  static constexpr uint32_t vetoable = TRAINHOST_LOG | TRAINHOST_EVALUATE | TRAINHOST_SAVE;
  static constexpr uint32_t known = vetoable | TRAINHOST_STOP_EPOCH | TRAINHOST_STOP_TRAINING |
                                    TRAINHOST_SKIP_UPDATE | TRAINHOST_DETACH |
                                    TRAINHOST_KEEP_CHECKPOINT;

  uint32_t requests = 0;
  uint32_t vetoes = 0;

  void merge(Control other) {
    requests |= other.requests;
    vetoes |= other.vetoes;
  }
  [[nodiscard]] bool wants(uint32_t flags) const { return (requests & ~vetoes & flags) != 0; }
  void clear(uint32_t flags) {
    requests &= ~flags;
    vetoes &= ~flags;
  }
  /// `wants`, and the flag is used up.
  bool take(uint32_t flag) {
    const bool wanted = wants(flag);
    clear(flag);
    return wanted;
  }
};

}  // namespace trainhost
