// Dropout from a hash of the position.
#pragma once

#include "lib/kernels/kernels.hpp"
#include "lib/kernels/runtime.hpp"
#include "lib/kernels/simd.hpp"

namespace trainhost::kernels::TRAINHOST_SIMD {

class RowMask {
 public:
  RowMask(Dropout dropout, int64_t row)
      : threshold_(static_cast<uint32_t>(dropout.rate * 0x1p32)),
        gain_(static_cast<float>(1 / (1 - dropout.rate))) {
    // SplitMix64 gives each row a key.
    key_ = dropout.seed + static_cast<uint64_t>(row) * 0x9e3779b97f4a7c15;
    key_ = (key_ ^ key_ >> 30) * 0xbf58476d1ce4e5b9;
    key_ = (key_ ^ key_ >> 27) * 0x94d049bb133111eb;
    key_ ^= key_ >> 31;
  }

  /// The factors for the columns from `column` on: 0, or 1 / (1 - rate).
  [[nodiscard]] Floats at(int64_t column) const {
    if (threshold_ == 0) return splat(1);
    // MurmurHash3's finalizer, with half of the key going into each round.
    Bits bits = reinterpret_cast<Bits>(lane_numbers()) + static_cast<uint32_t>(key_ + column);
    bits = (bits ^ bits >> 16) * 0x85ebca6b + static_cast<uint32_t>(key_ >> 32);
    bits = (bits ^ bits >> 13) * 0xc2b2ae35;
    return (bits ^ bits >> 16) < threshold_ ? Floats{} : splat(gain_);
  }

 private:
  uint64_t key_;
  uint32_t threshold_;
  float gain_;
};

inline void drop(Matrix out, Matrix x, Dropout dropout, Matrix addend) {
  parallel_for(x.rows, x.columns / 2, [=](int64_t row) {
    const RowMask mask(dropout, row);
    for_vectors(x.columns, [&](int64_t i, int64_t n) {
      Floats result = load(x.row(row) + i, n) * mask.at(i);
      if (addend.data != nullptr) result += load(addend.row(row) + i, n);
      store(out.row(row) + i, result, n);
    });
  });
}

}  // namespace trainhost::kernels::TRAINHOST_SIMD
