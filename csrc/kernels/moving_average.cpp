#include "kernels/moving_average.h"

#include <stdexcept>

namespace pyedge {

std::vector<float> moving_average_weights(double alpha, int m) {
  if (!(alpha >= 1 && alpha <= 1e6) || m < 1 || m > 10000) {
    throw std::invalid_argument(
        "a moving average needs alpha of at least 1, and m from 1 to 10000");
  }
  constexpr double kNothing = 1e-20;  // smaller weights would lead to slow subnormals
  const double decay = 1 / alpha;
  double total = 0, weight = 1;
  for (int age = 0; age < m && weight >= kNothing; ++age, weight *= decay) total += weight;
  std::vector<float> weights(m);
  weight = 1 / total;
  for (int at = m - 1; at >= 0 && weight >= kNothing; --at, weight *= decay) {
    weights[at] = static_cast<float>(weight);
  }
  return weights;
}

MovingAverage::MovingAverage(const Kernels& kernels, int channels, double alpha, int m,
                             size_t most_rows)
    : kernels_(&kernels),
      channels_(channels),
      length_(m),
      weights_(moving_average_weights(alpha, m)) {
  if (channels < 1 || int64_t{channels} * m > 1 << 26) {
    throw std::invalid_argument(
        "a moving average needs at least one channel, and m x channels under 2^26");
  }
  block_rows_ = static_cast<int>(std::clamp<size_t>(most_rows, 1, std::max(m, 2048 / channels)));
  rows_ = Buffer<float>(static_cast<size_t>(m - 1 + block_rows_) * channels);
  sums_ = Buffer<float>(static_cast<size_t>(block_rows_) * channels);
}

void MovingAverage::push(const float* x, size_t rows, float* out) noexcept {
  const int kept = (length_ - 1) * channels_;
  while (rows > 0) {
    const int count = static_cast<int>(std::min<size_t>(rows, block_rows_)),
              size = count * channels_;
    std::copy_n(x, size, &rows_[kept]);
    kernels_->filter(rows_.data(), size, channels_, weights_.data(), length_, 0, sums_.data());
    for (int r = 0; r < count && seen_ < length_ - 1; ++r) {
      weight_seen_ += weights_[length_ - ++seen_];
      for (int c = 0; c < channels_; ++c) sums_[r * channels_ + c] /= weight_seen_;
    }
    std::copy_n(sums_.data(), size, out);
    std::copy(&rows_[size], &rows_[size + kept], rows_.data());
    x += size, out += size, rows -= count;
  }
}

}  // namespace pyedge
