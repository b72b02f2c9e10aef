#include "learn/matrix.h"

#include <cmath>
#include <type_traits>

namespace pyedge {
namespace {

constexpr int kLanes = 4;
using Doubles = double __attribute__((vector_size(8 * kLanes)));

template <int kRows, int kVectors, int kWidth>
inline void multiply_tile(const Factor& left, const Matrix& right, const Matrix& out, int row,
                          int column) {
  using Lanes = std::conditional_t<kWidth == 1, double, Doubles>;
  Lanes sums[kRows][kVectors] = {};
  for (int k = 0; k < right.rows; ++k) {
    Lanes along[kVectors];
#pragma GCC unroll 3
    for (int v = 0; v < kVectors; ++v) {
      __builtin_memcpy(&along[v], right[k] + column + v * kWidth, sizeof(Lanes));
    }
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const double value = left.data[(row + r) * left.row_step + k * left.column_step];
#pragma GCC unroll 3
      for (int v = 0; v < kVectors; ++v) sums[r][v] += value * along[v];
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kVectors; ++i) {
    const Lanes sum = sums[i / kVectors][i % kVectors];
    __builtin_memcpy(out[row + i / kVectors] + column + i % kVectors * kWidth, &sum, sizeof sum);
  }
}

// Gives the first column that is left over.
template <int kVectors, int kWidth>
inline int multiply_panels(const Factor& left, const Matrix& right, const Matrix& out, int column) {
  for (; column + kVectors * kWidth <= right.width; column += kVectors * kWidth) {
    int row = 0;
    for (; row + 4 <= left.rows; row += 4)
      multiply_tile<4, kVectors, kWidth>(left, right, out, row, column);
    for (; row < left.rows; ++row)
      multiply_tile<1, kVectors, kWidth>(left, right, out, row, column);
  }
  return column;
}

}  // namespace

void multiply(Factor left, Matrix right, Matrix out) noexcept {
  vectorised([=] {
    int column = multiply_panels<3, kLanes>(left, right, out, 0);
    column = multiply_panels<1, kLanes>(left, right, out, column);
    multiply_panels<1, 1>(left, right, out, column);
  });
}

double dot(const double* a, const double* b, int count) noexcept {
  double sums[8] = {};
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return sums[0] + sums[1] + sums[2] + sums[3] + (sums[4] + sums[5] + sums[6] + sums[7]);
}

void add_scaled(double gain, const double* x, int count, double* out) noexcept {
  vectorised([=] {
    for (int i = 0; i < count; ++i) out[i] += gain * x[i];
  });
}

// Householder's method: each reflection I - v v' clears one row beyond the band.
void tridiagonalise(Matrix a, Matrix turn, Matrix scratch) noexcept {
  vectorised([=] {
    const int size = a.rows;
    double* __restrict v = scratch[0], * __restrict p = scratch[1], * __restrict q = scratch[2];
    std::fill_n(turn.data, size * size, 0.0);
    for (int i = 0; i < size; ++i) turn[i][i] = 1;
    for (int k = 0, first = 1; k + 2 < size; ++k, ++first) {
      const double norm = std::sqrt(dot(a[k] + first, a[k] + first, size - first));
      if (!(norm > 1e-150)) continue;
      const double kept = -std::copysign(norm, a[k][first]);
      const double gain = 1 / std::sqrt(norm * (norm + std::abs(a[k][first])));
      a[k][first] -= kept;
      for (int i = first; i < size; ++i) v[i] = gain * a[k][i];
      a[k][first] = kept;
      std::fill_n(p, size, 0.0);
      std::fill_n(q, size, 0.0);
      for (int i = first; i < size; ++i) {
        for (int j = first; j < size; ++j) p[j] += v[i] * a[i][j];
        for (int j = 0; j < size; ++j) q[j] += v[i] * turn[i][j];
      }
      const double half = dot(v + first, p + first, size - first) / 2;
      for (int j = first; j < size; ++j) p[j] -= half * v[j];
      for (int i = first; i < size; ++i) {
        for (int j = first; j < size; ++j) a[i][j] -= v[i] * p[j] + p[i] * v[j];
        for (int j = 0; j < size; ++j) turn[i][j] -= v[i] * q[j];
      }
    }
  });
}

}  // namespace pyedge
