// Preparation of one spectrum or window.
#pragma once

#include "kernels/product-inl.h"

namespace pyedge::PYEDGE_ISA {

inline void standardise(const float* x, int count, const float* centre, const float* gain,
                        float* out) noexcept {
  for (int i = 0; i < count; i += kLanes) {
    store(out + i, (load(x + i) - load(centre + i)) * load(gain + i));
  }
}

inline void remove_scatter(const float* x, int count, const float* projection, float level,
                           float* out) noexcept {
  Floats sum = {};
  for_each_vector(count, [&](int i, int lanes) { sum += first(load(x + i), lanes); });
  const float mean = total(sum) / static_cast<float>(count);
  for (int i = 0; i < count; i += kLanes) store(out + i, load(x + i) - mean);

  float squares, divisor;
  dot_rows(out, count, out, 0, nullptr, 1, &squares);
  const float spread = __builtin_sqrtf(squares / static_cast<float>(count));
  divisor = spread;
  if (projection) dot_rows(out, count, projection, 0, nullptr, 1, &divisor);
  // Below this, what is left after centring is rounding error.
  const bool flat = spread <= 1e-5f * __builtin_fabsf(mean);
  const float gain = flat ? __builtin_nanf("") : 1.0f / divisor;
  for (int i = 0; i < count; i += kLanes) store(out + i, load(out + i) * gain + level);
}

inline void filter(const float* x, int count, int spacing, const float* taps, int length,
                   ptrdiff_t stride, float* out) noexcept {
  for_each_panel<4>(count, 0, [&](auto vectors, int i) {
    Floats sums[vectors.value] = {};
    for (int t = 0; t < length; ++t) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors.value; ++v) {
        const int at = i + v * kLanes;
        sums[v] +=
            (stride ? load(taps + t * stride + at) : splat(taps[t])) * load(x + at + t * spacing);
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < vectors.value; ++v) store(out + i + v * kLanes, sums[v]);
  });
}

}  // namespace pyedge::PYEDGE_ISA
