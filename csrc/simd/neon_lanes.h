// What the ARM instruction sets share: all but dot4.
#pragma once

#include <arm_neon.h>

#include <cstdint>

namespace pyedge::PYEDGE_ISA {

constexpr int kLanes = 4;
constexpr int kByteOffset = 0;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

#ifdef __aarch64__
constexpr int kRegisters = 32;

inline Floats root(Floats x) { return vsqrtq_f32(x); }
#else
constexpr int kRegisters = 16;

inline Floats root(Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}
#endif

inline void store_low_bytes(uint8_t* out, Ints x) {
  const int16x4_t shorts = vmovn_s32(x);
  const int32_t bytes = vget_lane_s32((int32x2_t)vmovn_s16(vcombine_s16(shorts, shorts)), 0);
  __builtin_memcpy(out, &bytes, sizeof bytes);
}

}  // namespace pyedge::PYEDGE_ISA

#include "simd/lane_by_lane.h"
