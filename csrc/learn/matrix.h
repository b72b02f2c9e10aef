// Small dense matrices in double precision, in memory that the caller provides.
#pragma once

#include <algorithm>
#include <cstddef>

namespace pyedge {

// Borrowed and row-major.
struct Matrix {
  double* data = nullptr;
  int rows = 0, width = 0;

  double* operator[](int row) const { return data + static_cast<ptrdiff_t>(row) * width; }
};

// A product's left side, which may be read transposed.
struct Factor {
  Factor(Matrix m) : data(m.data), rows(m.rows), row_step(m.width), column_step(1) {}
  static Factor transposed(Matrix m) {
    Factor factor(m);
    factor.rows = m.width;
    std::swap(factor.row_step, factor.column_step);
    return factor;
  }

  const double* data;
  int rows;
  ptrdiff_t row_step, column_step;
};

// Hands out zeroed matrices. Without memory it only counts, so that a need is never worked out
// twice.
class Arena {
 public:
  explicit Arena(double* memory = nullptr) : memory_(memory) {}

  Matrix take(int rows, int width) {
    const size_t count = static_cast<size_t>(rows) * width;
    double* data = memory_ ? memory_ + used_ : nullptr;
    if (data) std::fill_n(data, count, 0.0);
    used_ += count;
    return {data, rows, width};
  }
  size_t used() const { return used_; }

 private:
  double* memory_;
  size_t used_ = 0;
};

// out = left * right
void multiply(Factor left, Matrix right, Matrix out) noexcept;
double dot(const double* a, const double* b, int count) noexcept;
// out += gain * x
void add_scaled(double gain, const double* x, int count, double* out) noexcept;

// Finds an orthogonal `turn` for which turn * symmetric * turn' is tridiagonal, and leaves that
// matrix's diagonal and the band beside it in `symmetric`. scratch: [3, size].
void tridiagonalise(Matrix symmetric, Matrix turn, Matrix scratch) noexcept;

// Runs a loop with 256-bit vectors and FMA where x86 has them. Doubles gain little from more.
#ifdef PYEDGE_X86_KERNELS
template <class Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_fma(Loop loop) noexcept {
  loop();
}
#endif

template <class Loop>
void vectorised(Loop loop) noexcept {
#ifdef PYEDGE_X86_KERNELS
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_fma(loop);
#endif
  loop();
}

}  // namespace pyedge
