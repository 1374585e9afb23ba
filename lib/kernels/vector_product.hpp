// Products of one row with a matrix, as in generation. Each value of the matrix is used once, so
// the time is that of reading it: nothing is packed, and each thread reads in the order of memory.
#pragma once

#include "lib/kernels/rows.hpp"

namespace trainhost::kernels::TRAINHOST_SIMD {

/// Each quarter of the rows is read from its start to its end, side by side with the others. The
/// processor fetches four such streams a third faster than four neighbouring rows.
inline constexpr int streams = 4;
/// The rows of the matrix in a thread's task.
inline constexpr int64_t task_rows = 64;

/// out[i] = row i of the matrix times x.
template <class Element>
void dot_rows(float* out, const float* x, MatrixOf<Element> matrix) {
  const int64_t share = divide_up(matrix.rows, streams);
  for (int64_t step = 0; step < share; ++step) {
    int64_t rows[streams];
    Floats sums[streams]{};
    for (int j = 0; j < streams; ++j) rows[j] = least(step + j * share, matrix.rows - 1);
    for_vectors(matrix.columns, [&](int64_t i, int64_t n) __attribute__((always_inline)) {
      const Floats factor = load(x + i, n);
#pragma GCC unroll 4
      for (int j = 0; j < streams; ++j) sums[j] += factor * load(matrix.row(rows[j]) + i, n);
    });
#pragma GCC unroll 4
    for (int j = 0; j < streams; ++j) out[rows[j]] = sum_lanes(sums[j]);
  }
}

/// out = the sum of x[i] times row i of the matrix.
template <class Element>
void mix_rows(float* out, const float* x, MatrixOf<Element> matrix) {
  __builtin_memset(out, 0, matrix.columns * sizeof(float));
  const int64_t share = divide_up(matrix.rows, streams);
  for (int64_t step = 0; step < share; ++step) {
    const Element* rows[streams];
    Floats factors[streams];
    for (int j = 0; j < streams; ++j) {
      const int64_t row = step + j * share;
      rows[j] = matrix.row(least(row, matrix.rows - 1));
      factors[j] = splat(row < matrix.rows ? x[row] : 0);
    }
    for_vectors(matrix.columns, [&](int64_t i, int64_t n) __attribute__((always_inline)) {
      Floats total = load(out + i, n);
#pragma GCC unroll 4
      for (int j = 0; j < streams; ++j) total += factors[j] * load(rows[j] + i, n);
      store(out + i, total, n);
    });
  }
}

template <class Element>
void multiply_row_by(const Product& product, MatrixOf<Element> matrix) {
  const float* x = product.left.stored.data;
  const int64_t width = product.out.columns, stride = round_up(width, 16);
  const int64_t tasks = most(1, divide_up(matrix.rows, task_rows));
  const bool is_transposed = product.right.is_transposed;
  const int64_t parts = is_transposed ? 1 : tasks;
  float* sums = scratch(Scratch::partial_sums, parts * stride);
  parallel_for(tasks, task_rows * matrix.columns / 2, [=](int64_t task) {
    const int64_t first = task * task_rows;
    const auto rows = matrix.row_range(first, least(task_rows, matrix.rows - first));
    if (is_transposed) {
      dot_rows(sums + first, x, rows);
    } else {
      mix_rows(sums + task * stride, x + first, rows);
    }
  });
  for (int64_t part = 1; part < parts; ++part) add(sums, sums + part * stride, width);
  if (product.bias != nullptr) add(sums, product.bias, width);
  if (product.addend.data != nullptr) add(sums, product.addend.data, width);
  __builtin_memcpy(product.out.data, sums, width * sizeof(float));
}

inline void multiply_row(const Product& product) {
  if (product.right.bf16.data != nullptr) return multiply_row_by(product, product.right.bf16);
  multiply_row_by(product, product.right.stored);
}

inline void attend_cached(const CachedAttention& attention) {
  const int64_t size = attention.head_size, count = attention.end - attention.first;
  const int64_t key_value_heads = attention.cache.rows / 2;
  const auto seen = [&](int64_t cache_row) {
    return Matrix{attention.cache.row(cache_row) + attention.first * size, count, size, size};
  };
  parallel_for(attention.heads, count * size, [&](int64_t head) {
    const int64_t shared = head * key_value_heads / attention.heads;
    float* weights = scratch(Scratch::scores, count);
    float* out = attention.out + head * size;
    dot_rows(weights, attention.queries + head * size, seen(shared));
    const float top = largest(weights, count) * attention.scale;
    const float total = exponentiate(weights, count, attention.scale, top);
    mix_rows(out, weights, seen(key_value_heads + shared));
    for_vectors(size, [=](int64_t i, int64_t n) { store(out + i, load(out + i, n) / total, n); });
  });
}

}  // namespace trainhost::kernels::TRAINHOST_SIMD
