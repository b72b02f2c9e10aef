// 128-bit compiler vectors, for any CPU. See vector.h for what each instruction set must provide.
#pragma once

#include <cstdint>

namespace pyedge::baseline {

constexpr int kLanes = 4;
constexpr int kRegisters = 16;
constexpr int kInt8Sums = 8;
constexpr int kByteOffset = 0;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

// Even and odd bytes are multiplied as 16-bit lanes; a pair is at most 2 * 127 * 127.
inline Ints dot4(Ints sum, Ints activations, Ints weights) {
  using Shorts = int16_t __attribute__((vector_size(16)));
  using Words = uint32_t __attribute__((vector_size(16)));
  const auto even = [](Ints x) { return (Shorts)((Words)x << 8) >> 8; };
  const auto odd = [](Ints x) { return (Shorts)x >> 8; };
  const Ints pairs = (Ints)(even(activations) * even(weights) + odd(activations) * odd(weights));
  return sum + (pairs >> 16) + ((Ints)((Words)pairs << 16) >> 16);
}

inline Floats root(Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

inline void store_low_bytes(uint8_t* out, Ints x) {
  for (int lane = 0; lane < kLanes; ++lane) out[lane] = static_cast<uint8_t>(x[lane]);
}

}  // namespace pyedge::baseline

#include "simd/lane_by_lane.h"
