// AVX2 with FMA, for any int8 weights. See vector.h for what each instruction set must provide.
#pragma once

#include "simd/avx2_lanes.h"

namespace pyedge::avx2_wide {

constexpr int kInt8Sums = 8;
constexpr int kByteOffset = 0;

// Moving the sign onto the weights keeps each pair within 2 * 127 * 127.
inline Ints dot4(Ints sum, Ints activations, Ints weights) {
  return unsigned_dot4(sum, _mm256_abs_epi8((__m256i)activations),
                       _mm256_sign_epi8((__m256i)weights, (__m256i)activations));
}

}  // namespace pyedge::avx2_wide
