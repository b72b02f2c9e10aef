// Weighted moving average with weights alpha^(m-1) ... alpha^0, newest first.
#pragma once

#include <vector>

#include "kernels/buffer.h"

namespace pyedge {

// Oldest first, summing to one. Throws std::invalid_argument.
std::vector<float> moving_average_weights(double alpha, int m);

// Gives the same bits whether rows come together or one at a time.
class MovingAverage {
 public:
  // `most_rows` in one push only spares memory: more are taken in turns.
  MovingAverage(const Kernels& kernels, int channels, double alpha, int m,
                size_t most_rows = SIZE_MAX);

  int channels() const { return channels_; }

  // x, out: [rows, channels]. Early rows renormalise over the history that exists.
  void push(const float* x, size_t rows, float* out) noexcept;

 private:
  const Kernels* kernels_;
  int channels_, length_, block_rows_, seen_ = 0;
  std::vector<float> weights_;
  float weight_seen_ = 0;
  Buffer<float> rows_;  // the last length_ - 1 rows, then a block
  Buffer<float> sums_;
};

}  // namespace pyedge
