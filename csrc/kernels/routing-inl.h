// Nearest centroids.
#pragma once

#include "kernels/product-inl.h"

namespace pyedge::PYEDGE_ISA {

// [rows, width] to [width, kRoutingRows], in 4x4 blocks where they fit.
inline void to_columns(const float* x, ptrdiff_t stride, int rows, int width, float* out) {
  using Four = float __attribute__((vector_size(16)));
  const int block_rows = width < 4 ? 0 : rows / 4 * 4;
  for (int r = 0; r < block_rows; r += 4) {
    for (int next = 0; next < width; next += 4) {
      const int c = lesser(next, width - 4);
      Four in[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) in[i] = load<Four>(x + (r + i) * stride + c);
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j)
        store(out + (c + j) * kRoutingRows + r, Four{in[0][j], in[1][j], in[2][j], in[3][j]});
    }
  }
  for (int r = block_rows; r < rows; ++r) {
    for (int c = 0; c < width; ++c) out[c * kRoutingRows + r] = x[r * stride + c];
  }
}

// Rows are narrow, so each lane takes one row. Differences are squared directly: expanding the
// square would cancel near a boundary, where it matters.
inline void route(const Routing& task) noexcept {
  for (ptrdiff_t begin = 0; begin < task.rows; begin += kRoutingRows) {
    const int rows =
        task.rows - begin < kRoutingRows ? static_cast<int>(task.rows - begin) : kRoutingRows;
    const float* x = task.x + begin * task.stride;
    to_columns(x, task.stride, rows, task.width, task.scratch);
    const auto panel = [&](auto vectors, int r) {
      constexpr int kVectors = vectors.value;
      const auto lanes = [&](int v) { return rows - r - v * kLanes; };
      Floats least[kVectors];
      Ints nearest[kVectors];
      for (int v = 0; v < kVectors; ++v)
        least[v] = splat(__builtin_inff()), nearest[v] = Ints{} - 1;
      for (int k = 0; k < task.count; ++k) {
        Floats squares[kVectors] = {};
        for (int c = 0; c < task.width; ++c) {
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            const Floats step = load(task.scratch + c * kRoutingRows + r + v * kLanes) -
                                task.centroids[k * task.width + c];
            squares[v] += step * step;
          }
        }
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          if (task.squares)
            store_up_to(task.squares + k * task.rows + begin + r + v * kLanes, squares[v],
                        lanes(v));
          nearest[v] = squares[v] < least[v] ? k - Ints{} : nearest[v];
          least[v] = minimum(squares[v], least[v]);
        }
      }
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const ptrdiff_t at = begin + r + v * kLanes;
        store_up_to(reinterpret_cast<float*>(task.nearest + at), (Floats)nearest[v], lanes(v));
        store_up_to(task.distance + at, root(least[v]), lanes(v));
      }
    };
    for_each_panel<4>(rows, 0, panel);
  }
}

}  // namespace pyedge::PYEDGE_ISA
