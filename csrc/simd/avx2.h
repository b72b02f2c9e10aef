// AVX2 with FMA, for int8 weights within kNarrowWeight. See vector.h for what it must provide.
#pragma once

#include "simd/avx2_lanes.h"

namespace pyedge::avx2 {

constexpr int kInt8Sums = 10;
constexpr int kByteOffset = 128;

// A pair is at most 2 * 255 * 64.
inline Ints dot4(Ints sum, Ints activations, Ints weights) {
  return unsigned_dot4(sum, (__m256i)activations, (__m256i)weights);
}

}  // namespace pyedge::avx2
