// The decoder of decoder.cpp again, scheduled by hand for float32 on the CPU: no autograd, no work
// on padding, and never all the logits at once.
#pragma once

#include <functional>

#include "lib/nn/tokens.hpp"

namespace trainhost::tuned {

/// Whether there are kernels for this processor, device, precision and activation.
bool can_run(const Decoder& decoder);

/// The summed loss, without dropout.
double evaluate(const Decoder& decoder, const Tokens& tokens, double label_smoothing);

/// As Model::accumulate_gradients.
double train(const Decoder& decoder, const Tokens& tokens, const Pass& pass, double scale,
             const std::function<void(const at::Tensor&)>& done);

}  // namespace trainhost::tuned
