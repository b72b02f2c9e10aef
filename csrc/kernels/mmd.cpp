#include "kernels/mmd.h"

namespace pyedge {
namespace {

constexpr int kTileRows = 2 * kPadding;

}  // namespace

Mmd::Mmd(const Kernels& kernels, int max_rows, int width, const std::vector<float>& bandwidths)
    : kernels_(&kernels),
      width_(width),
      stride_(padded(width + 1)),
      centre_(width),
      mean_difference_(width),
      weights_(max_rows) {
  for (float bandwidth : bandwidths) gammas_.push_back(0.5f / (bandwidth * bandwidth));
  if (gammas_.empty()) return;
  const size_t rows = padded(max_rows);
  points_ = Buffer<float>(rows * stride_);
  columns_ = Buffer<float>(rows * width);
  norms_ = Buffer<float>(rows);
  tile_ = Buffer<float>(rows * kTileRows);
  pulls_ = Buffer<float>(static_cast<size_t>(kTileRows) * stride_);
}

double Mmd::compute(MatrixView x, MatrixView y, float* x_gradient, float* y_gradient) noexcept {
  gather(x, y);
  if (!gammas_.empty() && !x_gradient && !y_gradient) return std::max(0.0, rbf_value());
  return std::max(0.0, add_rows(0, x.rows, x_gradient) + add_rows(x.rows, rows_, y_gradient));
}

void Mmd::gradient(MatrixView x, MatrixView y, float* x_gradient) noexcept {
  gather(x, y);
  add_rows(0, x.rows, x_gradient);
}

void Mmd::gather(MatrixView x, MatrixView y) noexcept {
  rows_ = x.rows + y.rows;
  std::fill_n(weights_.data(), padded(rows_), 0.0f);
  std::fill_n(weights_.data(), x.rows, 1.0f / x.rows);
  std::fill_n(weights_.data() + x.rows, y.rows, -1.0f / y.rows);
  const auto find_mean = [&](MatrixView matrix, std::vector<double>& mean) {
    std::fill(mean.begin(), mean.end(), 0.0);
    for (int r = 0; r < matrix.rows; ++r) {
      for (int c = 0; c < width_; ++c) mean[c] += matrix.row(r)[c];
    }
    for (double& value : mean) value /= matrix.rows;
  };
  find_mean(y, centre_);
  if (gammas_.empty()) {
    find_mean(x, mean_difference_);
    for (int c = 0; c < width_; ++c) mean_difference_[c] -= centre_[c];
    return;
  }
  // Distances come from dot products, which cancel badly far from the origin.
  for (int r = 0; r < rows_; ++r) {
    const float* row = r < x.rows ? x.row(r) : y.row(r - x.rows);
    float* point = &points_[static_cast<size_t>(r) * stride_];
    for (int c = 0; c < width_; ++c) point[c] = row[c] - static_cast<float>(centre_[c]);
    point[width_] = 1.0f;
    kernels_->dot_rows(point, width_, point, 0, nullptr, 1, &norms_[r]);
  }
  transpose(points_.data(), stride_, rows_, width_, columns_.data(), padded(rows_));
}

double Mmd::add_rows(int begin, int end, float* gradient) noexcept {
  if (gammas_.empty()) return add_linear_rows(begin, end, gradient);
  double value = 0;
  for (int row = begin; row < end; row += kTileRows) {
    float* out = gradient ? gradient + static_cast<ptrdiff_t>(row - begin) * width_ : nullptr;
    value += add_rbf_tile(row, std::min(kTileRows, end - row), out);
  }
  return value;
}

double Mmd::add_linear_rows(int begin, int end, float* gradient) noexcept {
  for (int row = begin; gradient && row < end; ++row) {
    for (double difference : mean_difference_) {
      *gradient++ = static_cast<float>(2 * weights_[row] * difference);
    }
  }
  double value = 0;
  for (double difference : mean_difference_) value += difference * difference;
  return value / 2;
}

// The kernel is symmetric, so each pair beyond a tile's own square is counted twice.
double Mmd::rbf_value() noexcept {
  double value = 0;
  for (int row = 0; row < rows_; row += kTileRows) {
    const int end = std::min(row + kTileRows, rows_);
    value += sum_kernels(row, end - row, row, end);
    if (end < rows_) value += 2 * sum_kernels(row, end - row, end, rows_);
  }
  return value;
}

double Mmd::sum_kernels(int begin, int count, int first, int last) noexcept {
  const ptrdiff_t columns = padded(rows_);
  FloatProduct dots;
  dots.rows = count;
  dots.width = padded(last - first);
  dots.left = {&points_[static_cast<size_t>(begin) * stride_], stride_, width_};
  dots.right = &columns_[first];
  dots.right_stride = dots.out_stride = columns;
  dots.out = tile_.data();
  kernels_->multiply(dots);

  double value = 0;
  for (int r = 0; r < count; ++r) {
    value += static_cast<double>(weights_[begin + r]) *
             kernels_->rbf_row(&tile_[r * columns], last - first, norms_[begin + r], &norms_[first],
                               &weights_[first], gammas_.data(), static_cast<int>(gammas_.size()));
  }
  return value;
}

double Mmd::add_rbf_tile(int begin, int count, float* gradient) noexcept {
  const ptrdiff_t columns = padded(rows_);
  const float* points = &points_[static_cast<size_t>(begin) * stride_];
  const double value = sum_kernels(begin, count, 0, rows_);
  if (!gradient) return value;

  // The gradient is 4 w_i * sum_j slope_ij (z_i - z_j); the column of ones gives sum_j slope_ij.
  FloatProduct pulls;
  pulls.rows = count;
  pulls.width = stride_;
  pulls.left = {tile_.data(), columns, rows_};
  pulls.right = points_.data();
  pulls.right_stride = pulls.out_stride = stride_;
  pulls.out = pulls_.data();
  kernels_->multiply(pulls);
  for (int r = 0; r < count; ++r, points += stride_, gradient += width_) {
    const float* pull = &pulls_[static_cast<size_t>(r) * stride_];
    const float gain = 4 * weights_[begin + r], slopes = pull[width_];
    for (int c = 0; c < width_; ++c) gradient[c] = gain * (slopes * points[c] - pull[c]);
  }
  return value;
}

}  // namespace pyedge
