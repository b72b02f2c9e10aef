// NEON with ARMv8.2's dot products. See vector.h for what each instruction set must provide.
#pragma once

#include "simd/neon_lanes.h"

namespace pyedge::dotprod {

constexpr int kInt8Sums = 24;

inline Ints dot4(Ints sum, Ints activations, Ints weights) {
  return vdotq_s32(sum, (int8x16_t)activations, (int8x16_t)weights);
}

}  // namespace pyedge::dotprod
