// Nearest centroids.
#pragma once

#include "kernels/product-inl.h"

namespace pyedge::PYEDGE_ISA {

// Interleaving the first half of the vectors with the second, log2(kLanes) times, transposes them.
[[gnu::always_inline]] inline void transpose(Floats (&block)[kLanes]) {
#pragma GCC unroll 4
  for (int done = 1; done < kLanes; done *= 2) {
    Floats mixed[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      mixed[i] = interleave(block[i / 2], block[i / 2 + kLanes / 2], i % 2 * kLanes / 2);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) block[i] = mixed[i];
  }
}

// [rows, width] to [width, kRoutingRows]. Whole vectors are read as far as `readable` allows.
inline void to_columns(const float* x, ptrdiff_t stride, int rows, int width, ptrdiff_t readable,
                       float* out) {
  int block_rows = 0;
  for (; block_rows + kLanes <= rows &&
         (block_rows + kLanes - 1) * stride + width + kLanes <= readable;
       block_rows += kLanes) {
    for (int c = 0; c < width; c += kLanes) {
      Floats block[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) block[i] = load(x + (block_rows + i) * stride + c);
      transpose(block);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (c + i < width) store(out + (c + i) * kRoutingRows + block_rows, block[i]);
      }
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
    to_columns(x, task.stride, rows, task.width, (task.rows - begin - 1) * task.stride + task.width,
               task.scratch);
    // The next rows are fetched while these are compared.
    constexpr int kLineFloats = 16;
    ptrdiff_t ahead = (begin + rows) * task.stride;
    const auto panel = [&](auto vectors, int r) {
      constexpr int kVectors = vectors.value;
      const auto lanes = [&](int v) { return rows - r - v * kLanes; };
      Floats least[kVectors];
      Ints nearest[kVectors];
      for (int v = 0; v < kVectors; ++v)
        least[v] = splat(__builtin_inff()), nearest[v] = Ints{} - 1;
      const auto compare = [&](auto together, int k) {
        constexpr int kTogether = together.value;
        Floats squares[kTogether][kVectors] = {};
        for (int c = 0; c < task.width; ++c) {
          if (ahead < task.rows * task.stride) __builtin_prefetch(task.x + ahead);
          ahead += kLineFloats;
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            const Floats column = load(task.scratch + c * kRoutingRows + r + v * kLanes);
#pragma GCC unroll 2
            for (int j = 0; j < kTogether; ++j) {
              const Floats step = column - task.centroids[(k + j) * task.width + c];
              squares[j][v] += step * step;
            }
          }
        }
#pragma GCC unroll 2
        for (int j = 0; j < kTogether; ++j, ++k) {
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            if (task.squares)
              store_up_to(task.squares + k * task.rows + begin + r + v * kLanes, squares[j][v],
                          lanes(v));
            nearest[v] = squares[j][v] < least[v] ? k - Ints{} : nearest[v];
            least[v] = minimum(squares[j][v], least[v]);
          }
        }
      };
      int k = 0;
      for (; k + 1 < task.count; k += 2) compare(Constant<2>{}, k);
      if (k < task.count) compare(Constant<1>{}, k);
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
