// Gated linear units and sparsemax.
#pragma once

#include "kernels/elementwise-inl.h"

namespace pyedge::PYEDGE_ISA {

inline void gate_halves(const float* sums, int count, const float* addend, float* out) noexcept {
  for (int i = 0; i < count; i += kLanes) {
    const Floats gated = load(sums + i) / (1.0f + exponential(-load(sums + count + i)));
    store(out + i, addend ? gated + load(addend + i) : gated);
  }
}

inline void multiply_by_room(float* x, int count, float whole, const float* used) noexcept {
  for (int i = 0; i < count; i += kLanes) store(x + i, load(x + i) * (whole - load(used + i)));
}

inline void weigh_runs(const float* x, int size, const float* mask, int count,
                       float* out) noexcept {
  for (int run = 0; run < size; run += count) {
    for (int i = 0; i < count; i += kLanes)
      store(out + run + i, load(x + run + i) * load(mask + i));
  }
}

// The level is the largest of (sum - 1) / count over the sets of the highest scores. Each lane
// tries the set that ends at its own score, so nothing is sorted and nothing branches.
inline float level_by_pairs(const float* x, int count) {
  Floats level = splat(-__builtin_inff());
  for (int i = 0; i < count; i += kLanes) {
    const Floats own = load(x + i);
    Floats sums = splat(-1.0f), counts = {};
    for (int j = 0; j < count; ++j) {
      const Floats other = splat(x[j]);
      sums = other >= own ? sums + other : sums;
      counts = other >= own ? counts + 1.0f : counts;
    }
    level = lane_numbers() + i < count ? maximum(sums / counts, level) : level;
  }
  return largest(level);
}

// Michelot's iteration: dropping the scores below the level raises it, until none is left to drop.
inline float level_by_rounds(const float* x, int count) {
  float level = -__builtin_inff();
  for (float kept = static_cast<float>(count) + 1;;) {
    Floats sums = {}, counts = {};
    for_each_vector(count, [&](int i, int lanes) {
      const Floats value = load(x + i);
      sums += first(value > level ? value : Floats{}, lanes);
      counts += first(value > level ? splat(1.0f) : Floats{}, lanes);
    });
    const float left = total(counts);
    if (left == 0 || left >= kept) return level;
    kept = left;
    level = (total(sums) - 1.0f) / kept;
  }
}

inline void sparsemax(float* x, int count) noexcept {
  const float level = count <= 2 * kLanes ? level_by_pairs(x, count) : level_by_rounds(x, count);
  for (int i = 0; i < count; i += kLanes) store(x + i, maximum(Floats{}, load(x + i) - level));
}

}  // namespace pyedge::PYEDGE_ISA
