// A decoder's layers on the tuned kernels, forward and backward.
#pragma once

#include <c10/core/Allocator.h>

#include <span>

#include "lib/kernels/kernels.hpp"
#include "lib/nn/decoder.hpp"

namespace trainhost::tuned {

using kernels::Matrix;

/// Uninitialised memory from LibTorch's allocator, which the host makes a caching one.
class Buffer : public Matrix {
 public:
  Buffer() = default;
  Buffer(int64_t height, int64_t width);
  static Buffer zeros(int64_t height, int64_t width);

 private:
  c10::DataPtr memory_;
};

/// A contiguous float32 matrix on the CPU.
Matrix view(const at::Tensor& matrix);

/// Several layers that share an input act as one, with their outputs side by side.
using Layers = std::span<const Linear>;

Buffer project(Layers layers, Matrix x, Matrix addend = {});
Buffer project_backward(Layers layers, Matrix d_out);
/// Adds to the gradients of those weights and biases that are trainable.
void add_gradients(Layers layers, Matrix x, Matrix d_out);

Buffer normalize(const Norm& norm, Matrix x);
/// Adds to d_x and to the gradients of the trainable parameters.
void normalize_backward(const Norm& norm, Matrix d_x, Matrix d_out, Matrix x);

}  // namespace trainhost::tuned
