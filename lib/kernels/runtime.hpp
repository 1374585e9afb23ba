// Threads and scratch memory for the kernels.
#pragma once

#include <cstdint>

namespace trainhost::kernels {

int64_t thread_count();

void run_in_parallel(int64_t count, int64_t grain, const void* body,
                     void (*call)(const void* body, int64_t index));

/// Calls body(0) to body(count - 1) on LibTorch's threads. `cost` is roughly the cycles that one
/// call takes; no thread is woken for less work than waking it.
template <class Body>
void parallel_for(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t worthwhile_cycles = 10000;
  run_in_parallel(
      count, worthwhile_cycles / (cost + 1) + 1, &body,
      [](const void* erased, int64_t index) { (*static_cast<const Body*>(erased))(index); });
}

enum class Scratch : uint8_t { left_factor, right_factor, scores, partial_sums, count };

/// Aligned memory of the calling thread, valid until it next asks for the same use.
float* scratch(Scratch use, int64_t floats);

}  // namespace trainhost::kernels
