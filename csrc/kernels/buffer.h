// Memory as kernels need it: zeroed, aligned to cache lines, and readable past its end.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "kernels/kernels.h"

namespace pyedge {

template <class Integer>
constexpr Integer divide_up(Integer count, int unit) {
  return (count + unit - 1) / unit;
}

template <class Integer>
constexpr Integer padded(Integer count) {
  return divide_up(count, kPadding) * kPadding;
}

// All that this thread has ever put in Buffers, which shows how much memory a model takes.
inline thread_local uint64_t buffer_bytes = 0;

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t count) {
    const size_t room = padded(count) + 2 * kPadding;
    buffer_bytes += room * sizeof(T);
    data_.reset(static_cast<T*>(::operator new(room * sizeof(T), kAlignment)));
    std::fill_n(data(), room, T{});
  }
  Buffer(const T* values, size_t count) : Buffer(count) { std::copy_n(values, count, data()); }

  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* memory) const { ::operator delete(memory, kAlignment); }
  };
  std::unique_ptr<T, Free> data_;
};

inline void copy_rows(const float* from, ptrdiff_t from_stride, ptrdiff_t rows, int width,
                      float* to, ptrdiff_t to_stride) {
  if (from_stride == width && to_stride == width) {
    std::copy_n(from, rows * width, to);
    return;
  }
  if (width <= 4) {  // a call for each row would cost more than its few values
    for (int c = 0; c < width; ++c) {
      for (ptrdiff_t r = 0; r < rows; ++r) to[r * to_stride + c] = from[r * from_stride + c];
    }
    return;
  }
  for (ptrdiff_t r = 0; r < rows; ++r)
    std::copy_n(from + r * from_stride, width, to + r * to_stride);
}

inline void transpose(const float* from, ptrdiff_t from_stride, int rows, int width, float* to,
                      ptrdiff_t to_stride) {
  for (int r = 0; r < rows; ++r) {
    for (int c = 0; c < width; ++c) to[c * to_stride + r] = from[r * from_stride + c];
  }
}

// A borrowed, contiguous, row-major matrix.
struct MatrixView {
  const float* data = nullptr;
  int rows = 0;
  int width = 0;

  const float* row(int r) const { return data + static_cast<ptrdiff_t>(r) * width; }
};

}  // namespace pyedge
