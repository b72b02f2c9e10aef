// AVX2 with FMA. See vector.h for what each instruction set must provide.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace pyedge::avx2 {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;
constexpr int kInt8Sums = 8;
constexpr int kByteOffset = 0;
using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

// Moving the sign onto the weights keeps each pair below 2 * 127 * 127, so nothing saturates.
inline Ints dot4(Ints sum, Ints activations, Ints weights) {
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)activations),
                           _mm256_sign_epi8((__m256i)weights, (__m256i)activations));
  return sum + (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

inline Floats root(Floats x) { return _mm256_sqrt_ps(x); }

inline void store_low_bytes(uint8_t* out, Ints x) {
  const __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
  const __m128i bytes =
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(out), bytes);
}

}  // namespace pyedge::avx2

#include "simd/lane_by_lane.h"
