// Squared maximum mean discrepancy (the biased estimate) between two sets of rows.
#pragma once

#include <vector>

#include "kernels/buffer.h"

namespace pyedge {

// Holds the work space for repeated use. Memory is linear in the rows.
class Mmd {
 public:
  // The kernel is the mean of exp(-|a - b|^2 / (2 s^2)) over the bandwidths s, or with none a . b.
  Mmd(const Kernels& kernels, int max_rows, int width, const std::vector<float>& bandwidths);

  // Each gradient has its matrix's shape, and may be null.
  double compute(MatrixView x, MatrixView y, float* x_gradient, float* y_gradient) noexcept;

  // The same x_gradient without the value, which spares comparing y with itself.
  void gradient(MatrixView x, MatrixView y, float* x_gradient) noexcept;

 private:
  void gather(MatrixView x, MatrixView y) noexcept;
  // These return the share of the rows [begin, end) in the value.
  double add_rows(int begin, int end, float* gradient) noexcept;
  double add_linear_rows(int begin, int end, float* gradient) noexcept;
  double add_rbf_tile(int begin, int count, float* gradient) noexcept;
  double rbf_value() noexcept;
  // Over `count` rows from `begin` and the rows [first, last). Leaves the slopes in tile_.
  double sum_kernels(int begin, int count, int first, int last) noexcept;

  const Kernels* kernels_;
  int width_, stride_, rows_ = 0;
  std::vector<float> gammas_;
  std::vector<double> centre_, mean_difference_;
  Buffer<float> points_;   // [rows, stride]: x then y, centred, then a column of ones
  Buffer<float> columns_;  // [width, padded rows]
  Buffer<float> norms_, weights_, tile_, pulls_;
};

}  // namespace pyedge
