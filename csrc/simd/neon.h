// NEON on armv7 and aarch64. See vector.h for what each instruction set must provide.
#pragma once

#include "simd/neon_lanes.h"

namespace pyedge::neon {

constexpr int kInt8Sums = kRegisters / 2;

// The first two bytes of every lane, and then the last two. A tile does this once for each vector
// that it loads, which saves an instruction in each of that vector's products.
inline int8x16_t byte_pairs(Ints x) {
#ifdef __aarch64__
  const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return vqtbl1q_s8((int8x16_t)x, order);
#else
  asm("vuzp.16 %e0, %f0" : "+w"(x));  // GCC 12 copies both halves around the intrinsic
  return (int8x16_t)x;
#endif
}

// Two products share 16 bits, and are at most 2 * 127 * 127.
inline Ints dot4(Ints sum, Ints activations, Ints weights) {
  const int8x16_t a = byte_pairs(activations), w = byte_pairs(weights);
  const int16x8_t firsts = vmull_s8(vget_low_s8(a), vget_low_s8(w));
#ifdef __aarch64__
  return vpadalq_s16(sum, vmlal_high_s8(firsts, a, w));
#else
  return vpadalq_s16(sum, vmlal_s8(firsts, vget_high_s8(a), vget_high_s8(w)));
#endif
}

}  // namespace pyedge::neon
