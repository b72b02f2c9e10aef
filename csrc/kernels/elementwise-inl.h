// Activations, range checks and quantisation.
#pragma once

#include "kernels/kernels.h"
#include "simd/vector.h"

namespace pyedge::PYEDGE_ISA {

inline Floats sigmoid(Floats x) { return 1.0f / (1.0f + exponential(-x)); }

// A minimax rational form for int8 layers, whose rounding is far above its error of 3e-5.
inline Floats rough_sigmoid(Floats x) {
  x = minimum(splat(10.0f), maximum(splat(-10.0f), x));
  const Floats square = x * x;
  const Floats above = (1.0455113e-5f * square + 6.3878768e-3f) * square + 0.2499564f;
  const Floats below = (7.9904567e-4f * square + 0.1087588f) * square + 1.0f;
  return above / below * x + 0.5f;
}

inline Floats activated(Floats x, Activation activation) {
  return activation == Activation::kRelu        ? maximum(Floats{}, x)
         : activation == Activation::kNone      ? x
         : activation == Activation::kLeakyRelu ? maximum(kLeak * x, x)
         : activation == Activation::kSigmoid   ? sigmoid(x)
                                                : 2.0f * sigmoid(2.0f * x) - 1.0f;
}

inline void activate(float* x, int count, Activation activation) noexcept {
  if (activation == Activation::kNone) return;
  for_each_vector(count, [&](int i, int lanes) {
    store_up_to(x + i, activated(load(x + i), activation), lanes);
  });
}

inline bool is_ordinary(const float* x, int count, int rows, ptrdiff_t stride) noexcept {
  // As integers, magnitudes keep their order, and NaN is above them all.
  Ints most = {};
  for (int r = 0; r < rows; ++r, x += stride) {
    for_each_vector(count, [&](int i, int lanes) {
      const Ints bits = (Ints)magnitude(first(load(x + i), lanes));
      most = bits > most ? bits : most;
    });
  }
  return total((Floats)most < 1e15f ? Floats{} : splat(1.0f)) == 0.0f;
}

inline Range range(const float* x, int count) noexcept {
  Floats high[2] = {}, low[2] = {};
  const auto include = [&](int chain, Floats value) {
    high[chain] = maximum(value, high[chain]);
    low[chain] = minimum(value, low[chain]);
  };
  int done = 0;
  for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
    include(0, load(x + done));
    include(1, load(x + done + kLanes));
  }
  for_each_vector(count - done,
                  [&](int i, int lanes) { include(0, first(load(x + done + i), lanes)); });
  const float above = largest(maximum(high[0], high[1]));
  const float below = largest(-minimum(low[0], low[1]));
  return {above > below ? above : below, below > 0.0f};
}

inline void quantise(const float* x, int count, float gain, int32_t* out) noexcept {
  for (int i = 0; i < count; i += kLanes) {
    store_low_bytes(reinterpret_cast<uint8_t*>(out) + i,
                    (Ints)(load(x + i) * gain + (kRoundingShift + kByteOffset)));
  }
}

inline void quantise_spaced(const float* x, int count, int spacing, float gain, int offset,
                            int32_t* out) noexcept {
  const float shift = kRoundingShift + static_cast<float>(offset);
  const auto pack_run = [&](auto read) {
    for (int i = 0; i < spacing; i += kLanes) {
      Words group = {};
#pragma GCC unroll 4
      for (int byte = 0; byte < 4; ++byte) {
        group |= ((Words)(read(i + byte * spacing) * gain + shift) & 0xFF) << (8 * byte);
      }
      store(out + i, group);
    }
  };
  for (; count >= 4 * spacing; count -= 4 * spacing, x += 4 * spacing, out += spacing) {
    pack_run([&](int i) { return load(x + i); });
  }
  if (count > 0) {
    pack_run([&](int i) { return i < count ? first(load(x + i), count - i) : Floats{}; });
  }
}

}  // namespace pyedge::PYEDGE_ISA
