#include "lib/nn/tuned_layers.hpp"

#include <c10/core/CPUAllocator.h>

#include <algorithm>

namespace trainhost::tuned {
namespace {

using kernels::best_kernels;

const float* values_or_null(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
}

float* gradient_or_null(const at::Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad() ? tensor.grad().data_ptr<float>() : nullptr;
}

kernels::Normalization describe(const Norm& norm) {
  return {values_or_null(norm.weight), values_or_null(norm.bias), static_cast<float>(norm.epsilon)};
}

/// Calls body(layer, its columns of `outputs`).
template <class Body>
void for_layers(Layers layers, Matrix outputs, const Body& body) {
  int64_t column = 0;
  for (const Linear& layer : layers) {
    body(layer, outputs.column_range(column, layer.outputs()));
    column += layer.outputs();
  }
}

}  // namespace

Buffer::Buffer(int64_t height, int64_t width) : Matrix{.rows = height, .columns = width} {
  // An odd number of cache lines, or the rows of a tile would compete for one set of the cache.
  constexpr int64_t line = 64 / sizeof(float);
  stride = ((width + line - 1) / line | 1) * line;
  memory_ = c10::GetCPUAllocator()->allocate(std::max<int64_t>(rows, 1) * stride * sizeof(float));
  data = static_cast<float*>(memory_.get());
}

Buffer Buffer::zeros(int64_t height, int64_t width) {
  Buffer buffer(height, width);
  std::fill_n(buffer.data, height * buffer.stride, 0.F);
  return buffer;
}

Matrix view(const at::Tensor& matrix) {
  return {matrix.data_ptr<float>(), matrix.size(0), matrix.size(1), matrix.size(1)};
}

Buffer project(Layers layers, Matrix x, Matrix addend) {
  int64_t width = 0;
  for (const Linear& layer : layers) width += layer.outputs();
  Buffer out(x.rows, width);
  for_layers(layers, out, [&](const Linear& layer, Matrix part) {
    best_kernels()->multiply({.out = part,
                              .left = {x},
                              .right = {view(layer.weight), !layer.inputs_first},
                              .addend = addend,
                              .bias = values_or_null(layer.bias)});
  });
  return out;
}

Buffer project_backward(Layers layers, Matrix d_out) {
  Buffer d_x(d_out.rows, layers[0].inputs());
  Matrix so_far;
  for_layers(layers, d_out, [&](const Linear& layer, Matrix part) {
    best_kernels()->multiply({d_x, {part}, {view(layer.weight), layer.inputs_first}, so_far});
    so_far = d_x;
  });
  return d_x;
}

void add_gradients(Layers layers, Matrix x, Matrix d_out) {
  for_layers(layers, d_out, [&](const Linear& layer, Matrix part) {
    if (float* d_bias = gradient_or_null(layer.bias)) best_kernels()->add_column_sums(d_bias, part);
    if (!layer.weight.requires_grad()) return;
    const Matrix d_weight = view(layer.weight.grad());
    const Matrix left = layer.inputs_first ? x : part, right = layer.inputs_first ? part : x;
    best_kernels()->multiply({d_weight, {left, true}, {right}, d_weight});
  });
}

Buffer normalize(const Norm& norm, Matrix x) {
  Buffer out(x.rows, x.columns);
  best_kernels()->normalize(out, x, describe(norm));
  return out;
}

void normalize_backward(const Norm& norm, Matrix d_x, Matrix d_out, Matrix x) {
  best_kernels()->normalize_backward(d_x, d_out, x, describe(norm), gradient_or_null(norm.weight),
                                     gradient_or_null(norm.bias));
}

}  // namespace trainhost::tuned
