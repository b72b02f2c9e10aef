// What the two AVX2 variants share.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace pyedge::PYEDGE_ISA {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;
using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

// Each pair of products must fit in 16 bits.
inline Ints unsigned_dot4(Ints sum, __m256i unsigned_bytes, __m256i signed_bytes) {
  const __m256i pairs = _mm256_maddubs_epi16(unsigned_bytes, signed_bytes);
  // GCC 12 would reorder the sums of a tile, and spill them.
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
  return sum;
}

inline Floats root(Floats x) { return _mm256_sqrt_ps(x); }

inline void store_low_bytes(uint8_t* out, Ints x) {
  const __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
  const __m128i bytes =
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(out), bytes);
}

}  // namespace pyedge::PYEDGE_ISA

#include "simd/lane_by_lane.h"
