// Rotary position embeddings, with transformers' ways of stretching them over longer contexts.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "lib/nn/config.hpp"

namespace trainhost::nn {

/// Float32, [positions, head size / 2]. Element i of a head turns together with i + head size / 2.
struct Rotation {
  at::Tensor cos, sin;
  int64_t first = 0;  ///< the position of their first row
};

struct Rope {
  /// Radians per position, on the CPU. Some kinds depend on the length of the batch.
  std::function<at::Tensor(int64_t length)> frequencies;
  double amplitude = 1;
  mutable Rotation latest;  ///< kept, because every layer of a pass asks for the same

  /// For the last `count` positions of a sequence that has `first` others before them.
  [[nodiscard]] Rotation rotation(int64_t first, int64_t count, at::Device device) const;
};

/// Reads rope_parameters, or the older rope_theta and rope_scaling.
Rope read_rope(const ModelConfig& config, int64_t head_size, int64_t max_positions);

}  // namespace trainhost::nn
