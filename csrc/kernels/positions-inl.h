// Depthwise convolution and pooling over [positions, channels].
#pragma once

#include "kernels/product-inl.h"

namespace pyedge::PYEDGE_ISA {

template <int kPositions>
inline Floats depthwise_from(int position, const float* x, int positions, int channels,
                             const float* taps, int length, float* out, Floats peak) {
  for (; position + kPositions <= positions; position += kPositions) {
    Floats sums[kPositions] = {};
    for (int t = 0; t < length; ++t) {
      const Floats tap = load(taps + t * channels);
      const float* window = x + (position + t) * channels;
#pragma GCC unroll 8
      for (int p = 0; p < kPositions; ++p) sums[p] += tap * load(window + p * channels);
    }
    Floats tile_peak = {};
#pragma GCC unroll 8
    for (int p = 0; p < kPositions; ++p) {
      store(out + (position + p) * channels, sums[p]);
      tile_peak = maximum(magnitude(sums[p]), tile_peak);
    }
    peak = maximum(tile_peak, peak);
  }
  if constexpr (kPositions > 1) {
    return depthwise_from<kPositions / 2>(position, x, positions, channels, taps, length, out,
                                          peak);
  }
  return peak;
}

inline float depthwise(const float* x, int positions, int channels, const float* taps, int length,
                       float* out) noexcept {
  Floats peak = {};
  for (int c = 0; c < channels; c += kLanes) {
    peak = depthwise_from<8>(0, x + c, positions, channels, taps + c, length, out + c, peak);
  }
  return largest(peak);
}

inline void pool(const float* tile, int begin, int end, int channels, const Bin* bins,
                 int bin_count, float* sums, float* total) noexcept {
  for_each_panel<8>(channels, 0, [&](auto vectors, int column) {
    const auto add_up = [&](int from, int to, bool resume, float* out) {
      Floats sum[vectors.value];
#pragma GCC unroll 8
      for (int v = 0; v < vectors.value; ++v) sum[v] = resume ? load(out + v * kLanes) : Floats{};
      for (int p = from; p < to; ++p) {
        const float* row = tile + (p - begin) * channels + column;
#pragma GCC unroll 8
        for (int v = 0; v < vectors.value; ++v) sum[v] += load(row + v * kLanes);
      }
#pragma GCC unroll 8
      for (int v = 0; v < vectors.value; ++v) store(out + v * kLanes, sum[v]);
    };
    add_up(begin, end, begin > 0, total + column);
    for (int b = 0; b < bin_count && bins[b].begin < end; ++b) {
      add_up(greater(bins[b].begin, begin), lesser(bins[b].end, end), bins[b].begin < begin,
             sums + b * channels + column);
    }
  });
}

inline void gate_bins(const float* sums, ptrdiff_t stride, const Bin* bins, int bin_count,
                      const float* gates, int channels, float* out) noexcept {
  for (int b = 0; b < bin_count; ++b, sums += stride, out += channels) {
    const float share = 1.0f / static_cast<float>(bins[b].end - bins[b].begin);
    for (int c = 0; c < channels; c += kLanes) {
      store(out + c, load(sums + c) * share * load(gates + c));
    }
  }
}

}  // namespace pyedge::PYEDGE_ISA
