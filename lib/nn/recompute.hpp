// Gradient checkpointing for autograd.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace trainhost::nn {

/// Returns `function(input)` but keeps only `input`. The backward pass runs the function again,
/// with the same random numbers and autocast settings. `parameters` are the trainable ones it uses.
at::Tensor recompute(std::function<at::Tensor(const at::Tensor&)> function, const at::Tensor& input,
                     const std::vector<at::Tensor>& parameters);

}  // namespace trainhost::nn
