// The vector type of the instruction set that this file is being compiled for.
//
// Each instruction set has a namespace of its own. Code in it avoids the standard library's inline
// functions, of which the linker keeps one copy for all processors.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <utility>

#if defined(__AVX512BF16__)
#define TRAINHOST_SIMD avx512_bf16
#define TRAINHOST_SIMD_KERNELS avx512_bf16_kernels
#define TRAINHOST_SIMD_BYTES 64
#elif defined(__AVX512F__)
#define TRAINHOST_SIMD avx512
#define TRAINHOST_SIMD_KERNELS avx512_kernels
#define TRAINHOST_SIMD_BYTES 64
#else
#define TRAINHOST_SIMD avx2
#define TRAINHOST_SIMD_KERNELS avx2_kernels
#define TRAINHOST_SIMD_BYTES 32
#endif

namespace trainhost::kernels::TRAINHOST_SIMD {

using Floats = float __attribute__((vector_size(TRAINHOST_SIMD_BYTES)));
using Ints = int32_t __attribute__((vector_size(TRAINHOST_SIMD_BYTES)));
using Bits = uint32_t __attribute__((vector_size(TRAINHOST_SIMD_BYTES)));
inline constexpr int64_t lanes = TRAINHOST_SIMD_BYTES / sizeof(float);
inline constexpr float infinity = __builtin_inff();

constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t most(int64_t a, int64_t b) { return a < b ? b : a; }
constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

inline Floats splat(float value) { return value - Floats{}; }

template <int... lane>
Ints count_up(std::integer_sequence<int, lane...> /*lanes*/) {
  return Ints{lane...};
}
inline Ints lane_numbers() { return count_up(std::make_integer_sequence<int, lanes>()); }

/// `values` in the first `count` lanes, and `others` in the rest.
inline Floats first_lanes(int64_t count, Floats values, Floats others = Floats{}) {
  if (count >= lanes) return values;
  return lane_numbers() < static_cast<int32_t>(count) ? values : others;
}

// These touch only the first `count` floats, and load zeros for the rest.
#ifdef __AVX512F__
inline Floats load(const float* from, int64_t count = lanes) {
  return count >= lanes ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps((1U << count) - 1, from);
}
inline void store(float* to, Floats values, int64_t count = lanes) {
  count >= lanes ? _mm512_storeu_ps(to, values)
                 : _mm512_mask_storeu_ps(to, (1U << count) - 1, values);
}
#else
inline __m256i lane_mask(int64_t count) {
  return reinterpret_cast<__m256i>(lane_numbers() < static_cast<int32_t>(count));
}
inline Floats load(const float* from, int64_t count = lanes) {
  return count >= lanes ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, lane_mask(count));
}
inline void store(float* to, Floats values, int64_t count = lanes) {
  count >= lanes ? _mm256_storeu_ps(to, values) : _mm256_maskstore_ps(to, lane_mask(count), values);
}
#endif

inline Floats load(const uint16_t* bf16, int64_t count = lanes) {
  uint16_t padded[lanes]{};
  if (count < lanes) bf16 = static_cast<uint16_t*>(__builtin_memcpy(padded, bf16, count * 2));
#ifdef __AVX512F__
  const auto bits =
      _mm512_maskz_cvtepu16_epi32(-1, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bf16)));
#else
  const auto bits = _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bf16)));
#endif
  return reinterpret_cast<Floats>(reinterpret_cast<Bits>(bits) << 16);
}

/// As splat, for bits that may be no number.
inline Floats splat_bits(const float& word) {
  return reinterpret_cast<Floats>(Bits{} + __builtin_bit_cast(uint32_t, word));
}

/// Rounds both to the nearest bfloat16, ties to even, and puts one of each into every lane.
inline Floats pair_up(Floats low, Floats high) {
  const auto rounded = [](Floats x) {
    const auto bits = reinterpret_cast<Bits>(x);
    const Ints is_nan = reinterpret_cast<Ints>(bits & 0x7fffffff) > 0x7f800000;
    return is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
  };
  return reinterpret_cast<Floats>(rounded(low) >> 16 | (rounded(high) & 0xffff0000));
}

/// sums + a.high * b.high + a.low * b.low, for pairs of bfloat16. Without the instruction it gives
/// the same sums, but for subnormal ones, so that any processor can test the rest of the product.
inline Floats add_pair_products(Floats sums, Floats a, Floats b) {
#ifdef __AVX512BF16__
  return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
#else
  const auto high = [](Floats x) {
    return reinterpret_cast<Floats>(reinterpret_cast<Bits>(x) & 0xffff0000);
  };
  const auto low = [](Floats x) {
    return reinterpret_cast<Floats>(reinterpret_cast<Bits>(x) << 16);
  };
  return sums + high(a) * high(b) + low(a) * low(b);
#endif
}

/// Calls body(index, count) for each vector of a row; only the last has a count below `lanes`.
template <class Body>
[[gnu::always_inline]] inline void for_vectors(int64_t size, const Body& body) {
  int64_t index = 0;
  for (; index + lanes <= size; index += lanes) body(index, lanes);
  if (index < size) body(index, size - index);
}

/// Alternates the lanes of a and b, starting at lane `first` of each.
template <int first, int... lane>
Floats interleave(Floats a, Floats b, std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (first + lane / 2 + lane % 2 * lanes)...);
}
inline Floats zip_low(Floats a, Floats b) {
  return interleave<0>(a, b, std::make_integer_sequence<int, lanes>());
}
inline Floats zip_high(Floats a, Floats b) {
  return interleave<lanes / 2>(a, b, std::make_integer_sequence<int, lanes>());
}

inline Floats maximum(Floats a, Floats b) { return a > b ? a : b; }

/// Exchanges the lanes whose numbers differ in the bit `distance`.
template <int distance, int... lane>
Floats swap_lanes(Floats x, std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (lane ^ distance)...);
}

/// Combines the halves, then their halves, down to one value.
template <int distance = lanes / 2>
[[gnu::always_inline]] inline float fold_lanes(Floats x, const auto& combine) {
  x = combine(x, swap_lanes<distance>(x, std::make_integer_sequence<int, lanes>()));
  if constexpr (distance > 1) return fold_lanes<distance / 2>(x, combine);
  return x[0];
}

inline float sum_lanes(Floats x) {
  return fold_lanes(x, [](Floats a, Floats b) { return a + b; });
}
inline float max_lanes(Floats x) { return fold_lanes(x, maximum); }

inline float largest(const float* values, int64_t size) {
  Floats found = splat(-infinity);
  for_vectors(size, [&](int64_t i, int64_t n) {
    found = maximum(found, first_lanes(n, load(values + i, n), found));
  });
  return max_lanes(found);
}

inline float sum(const float* values, int64_t size) {
  Floats total{};
  for_vectors(size, [&](int64_t i, int64_t n) { total += load(values + i, n); });
  return sum_lanes(total);
}

/// e^x to float32's precision. It is 0 below -64 and infinite above 64, which keeps slow
/// subnormal numbers out of softmax and the sigmoid. NaN stays NaN.
inline Floats exponential(Floats x) {
  constexpr float limit = 64, log2_e = 1.44269504F;
  constexpr float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
  // Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the low bits.
  constexpr float rounder = 0x1.8p23F + 127;
  const Floats rounded = x * log2_e + rounder;
  const Floats n = rounded - rounder;
  const Floats r = x - n * ln2_high - n * ln2_low;
  Floats series = r * (1.F / 5040) + 1.F / 720;
  series = (((series * r + 1.F / 120) * r + 1.F / 24) * r + 1.F / 6) * r + 0.5F;
  series = (series * r + 1) * r + 1;
  const auto power = reinterpret_cast<Floats>(reinterpret_cast<Bits>(rounded) << 23);
  return x < -limit ? Floats{} : x > limit ? splat(infinity) : series * power;
}

/// Replaces each value with e^(scale * value - shift), and returns their sum.
inline float exponentiate(float* values, int64_t size, float scale, float shift) {
  Floats total{};
  for_vectors(size, [&](int64_t i, int64_t n) {
    const Floats result = exponential(load(values + i, n) * scale - shift);
    store(values + i, result, n);
    total += first_lanes(n, result);
  });
  return sum_lanes(total);
}

}  // namespace trainhost::kernels::TRAINHOST_SIMD
