// The inner loops of MMD and of gradient descent.
#pragma once

#include "kernels/kernels.h"
#include "simd/vector.h"

namespace pyedge::PYEDGE_ISA {

inline float rbf_row(float* dots, int count, float norm, const float* norms, const float* weights,
                     const float* gammas, int gamma_count) noexcept {
  Floats sum = {};
  const float share = 1.0f / static_cast<float>(gamma_count);
  for (int j = 0; j < count; j += kLanes) {
    const Floats distance = maximum(Floats{}, norm + load(norms + j) - 2.0f * load(dots + j));
    Floats value = {}, slope = {};
    for (int g = 0; g < gamma_count; ++g) {
      // The cap keeps products of tiny kernels out of the slow subnormal range.
      const Floats term = exponential(-minimum(splat(40.0f), gammas[g] * distance));
      value += term;
      slope -= gammas[g] * term;
    }
    const Floats weight = load(weights + j) * share;
    sum += weight * value;
    store(dots + j, weight * slope);
  }
  return total(sum);
}

inline void activation_gradient(float* delta, const float* output, int count,
                                Activation activation) noexcept {
  if (activation == Activation::kNone) return;
  for (int i = 0; i < count; i += kLanes) {
    const Floats y = load(output + i), d = load(delta + i);
    store(delta + i, activation == Activation::kRelu        ? (y > 0.0f ? d : Floats{})
                     : activation == Activation::kLeakyRelu ? (y > 0.0f ? d : kLeak * d)
                     : activation == Activation::kSigmoid   ? d * y * (1.0f - y)
                                                            : d * (1.0f - y * y));
  }
}

inline void optimise(const OptimiserStep& given, int count, const float* gradient,
                     const float* anchor, float* weights, float* mean, float* square) noexcept {
  const OptimiserStep step = given;
  // A dead unit's moments decay into the slow subnormal range unless they are cut off.
  const auto flush = [](Floats x) { return magnitude(x) < 1e-30f ? Floats{} : x; };
  for (int i = 0; i < count; i += kLanes) {
    const Floats w = load(weights + i);
    const Floats g = load(gradient + i) + step.anchor_decay * (w - load(anchor + i));
    const Floats m =
        flush(step.momentum * load(mean + i) + (step.adam ? 1 - step.momentum : 1) * g);
    store(mean + i, m);
    if (step.adam) {
      const Floats s =
          flush(step.square_decay * load(square + i) + (1 - step.square_decay) * g * g);
      store(square + i, s);
      store(weights + i, w - step.rate * m / (root(s * step.square_gain) + 1e-8f));
    } else {
      store(weights + i, w - step.rate * m);
    }
  }
}

}  // namespace pyedge::PYEDGE_ISA
