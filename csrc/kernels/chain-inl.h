// Many rows through several small dense layers, with one row in each lane.
//
// A row's range, its quantisation and a narrow last layer then need no work across lanes, and odd
// widths waste none. The arithmetic is that of a row alone, in the same order, so the bits agree.
#pragma once

#include "kernels/routing-inl.h"

namespace pyedge::PYEDGE_ISA {

constexpr int kChainVectors = kRegisters == 32 ? 3 : 2;
constexpr int kChainOutputs = kRegisters == 32 && kInt8Sums >= 24 ? 8 : 4;

// Values are [features, kRoutingRows].
template <class Element>
inline Element* feature(Element* values, int index, int vector) {
  return values + index * kRoutingRows + vector * kLanes;
}

template <int kVectors>
struct Peaks {
  Floats of[kVectors];
};

// Outputs go in whole tiles, which the weights' padding allows. Returns each row's peak.
template <class Sum, int kVectors, class Start, class Add, class Finish>
[[gnu::always_inline]] inline Peaks<kVectors> chain_product(const ChainLayer& layer, int steps,
                                                            const void* given, float* out,
                                                            Start start, Add add, Finish finish) {
  using Element = __typeof__(Sum{}[0]);
  const auto* x = static_cast<const Element*>(given);
  const bool is_rough = __is_same(Sum, Ints) && layer.activation == Activation::kSigmoid;
  Peaks<kVectors> peaks;
  for (Floats& peak : peaks.of) peak = splat(1e-30f);
  for (int first = 0; first < layer.outputs; first += kChainOutputs) {
    Sum sums[kChainOutputs][kVectors];
    const auto each = [&](auto visit) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int o = 0; o < kChainOutputs; ++o) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) visit(o, v);
      }
    };
    each([&](int o, int v) { sums[o][v] = start(first + o); });
    const auto* weights = static_cast<const Element*>(layer.weights) + first;
    for (int k = 0; k < steps; ++k, weights += layer.stride) {
      Sum inputs[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) inputs[v] = load<Sum>(feature(x, k, v));
      each([&](int o, int v) { sums[o][v] = add(sums[o][v], inputs[v], weights[o] - Sum{}); });
    }
    const auto write = [&](Activation activation) __attribute__((always_inline)) {
      each([&](int o, int v) {
        const Floats sum = finish(sums[o][v], first + o, v);
        const Floats value =
            activation == Activation::kSigmoid ? rough_sigmoid(sum) : activated(sum, activation);
        if (activation == Activation::kRelu) peaks.of[v] = maximum(peaks.of[v], value);
        store(feature(out, first + o, v), value);
      });
    };
    if (layer.activation == Activation::kRelu) {
      write(Activation::kRelu);
    } else if (is_rough) {
      write(Activation::kSigmoid);
    } else {
      write(Activation::kNone);
    }
  }
  if (layer.activation == Activation::kRelu || is_rough) return peaks;
  const auto change = [&](auto how) __attribute__((always_inline)) {
    for (int o = 0; o < layer.outputs; ++o) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        store(feature(out, o, v), how(load(feature(out, o, v)), v));
    }
  };
  if (layer.activation == Activation::kSigmoid) {  // a bounded value needs no peak
    change([](Floats value, int) { return sigmoid(value); });
  } else {
    change([&](Floats sum, int v) {
      const Floats value = activated(sum, layer.activation);
      peaks.of[v] = maximum(peaks.of[v], magnitude(value));
      return value;
    });
  }
  return peaks;
}

template <int kVectors>
[[gnu::noinline]] Peaks<kVectors> chain_floats(const ChainLayer layer, const float* x, float* out) {
  return chain_product<Floats, kVectors>(
      layer, layer.inputs, x, out, [&](int o) { return splat(layer.bias[o]); },
      [](Floats sum, Floats input, Floats weight) { return sum + input * weight; },
      [](Floats sum, int, int) { return sum; });
}

template <int kVectors>
[[gnu::noinline]] Peaks<kVectors> chain_int8(const ChainLayer layer, const float* x,
                                             const Peaks<kVectors>& peaks, int32_t* packed,
                                             float* out) {
  const int groups = (layer.inputs + 3) / 4;
  Floats scales[kVectors], gains[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    const Floats peak = layer.is_bounded ? splat(1.0f) : peaks.of[v];
    gains[v] = 127.0f / peak;
    scales[v] = peak * (1.0f / 127);
  }
  for (int group = 0; group < groups; ++group) {
    Words bytes[kVectors] = {};
#pragma GCC unroll 4
    for (int byte = 0; byte < 4; ++byte) {
      // An input past the last one meets a zero weight.
      const float* values = feature(x, lesser(group + byte * groups, layer.inputs - 1), 0);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Floats level = load(values + v * kLanes) * gains[v] + (kRoundingShift + kByteOffset);
        bytes[v] |= ((Words)level & 0xFF) << (8 * byte);
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(feature(packed, group, v), bytes[v]);
  }
  return chain_product<Ints, kVectors>(
      layer, groups, packed, out, [&](int o) { return layer.start[o] - Ints{}; },
      [](Ints sum, Ints inputs, Ints weights) { return dot4(sum, inputs, weights); },
      [&](Ints sum, int o, int v) {
        return to_floats(sum) * (layer.scale[o] * scales[v]) + layer.bias[o];
      });
}

// dot_rows for the rows of one vector.
inline void chain_narrow(const ChainLayer layer, const float* x, float* out) {
  const auto* weights = static_cast<const float*>(layer.weights);
  const int whole = layer.inputs / (4 * kLanes) * (4 * kLanes);
  for (int o = 0; o < layer.outputs; ++o, weights += layer.inputs) {
    Floats lanes[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      Floats sums[4] = {};
      int k = lane;
      for (; k < whole; k += 4 * kLanes) {
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) {
          sums[v] += load(feature(x, k + v * kLanes, 0)) * weights[k + v * kLanes];
        }
      }
      for (; k < layer.inputs; k += kLanes) sums[0] += load(feature(x, k, 0)) * weights[k];
      lanes[lane] = sums[0] + sums[1] + (sums[2] + sums[3]);
    }
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
    }
    store(feature(out, o, 0), activated(lanes[0] + layer.bias[o], layer.activation));
  }
}

inline void run_chain(const Chain& task) noexcept {
  constexpr int kRows = kChainVectors * kLanes;
  const ptrdiff_t size = static_cast<ptrdiff_t>(task.widest) * kRoutingRows;
  auto* packed = reinterpret_cast<int32_t*>(task.scratch + 2 * size);
  for (int begin = 0; begin < task.rows; begin += kRows) {
    const int rows = lesser(kRows, task.rows - begin), inputs = task.layers[0].inputs;
    float *x = task.scratch, *y = x + size;
    for (int k = 0; rows % kLanes && k < inputs; ++k) store(feature(x, k, rows / kLanes), Floats{});
    to_columns(task.x + begin * task.stride, task.stride, rows, inputs, PTRDIFF_MAX, x);
    for_each_panel<kChainVectors>(rows, 0, [&](auto vectors, int) {
      Peaks<vectors.value> peaks = {};
      for (int index = 0; index < task.count; ++index) {
        const ChainLayer& layer = task.layers[index];
        if (layer.scale) {
          peaks = chain_int8(layer, x, peaks, packed, y);
        } else if (layer.stride) {
          peaks = chain_floats<vectors.value>(layer, x, y);
        } else {
          for (int v = 0; v < vectors.value; ++v) {
            chain_narrow(layer, feature(x, 0, v), feature(y, 0, v));
          }
        }
        float* const used = x;
        x = y;
        y = used;
      }
    });
    for (int o = 0; o < task.layers[task.count - 1].outputs; ++o) {
      float* out = task.out + begin * task.out_stride + o;
      for (int r = 0; r < rows; ++r) out[r * task.out_stride] = x[o * kRoutingRows + r];
    }
  }
}

}  // namespace pyedge::PYEDGE_ISA
