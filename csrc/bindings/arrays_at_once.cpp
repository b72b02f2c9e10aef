// Windows and the moving average of a whole array. Small ones take a microsecond, so these have no
// objects to build. Each gives None for anything but contiguous float32 of one or two dimensions.
#include "bindings/arrays.h"
#include "kernels/dispatch.h"
#include "kernels/moving_average.h"

namespace pyedge::bindings {
namespace {

// Its `data` is null if `given` will not do.
MatrixView plain_view(py::handle given) {
  if (!is_plain_array(given)) return {};
  const auto x = py::reinterpret_borrow<Array>(given);
  if (x.ndim() < 1 || x.ndim() > 2 || !x.size() || x.size() > std::numeric_limits<int>::max()) {
    return {};
  }
  const int rows = static_cast<int>(x.shape(0));
  return {x.data(), rows, static_cast<int>(x.size() / rows)};
}

py::object try_wma(py::handle given, double alpha, int m) {
  const MatrixView x = plain_view(given);
  if (!x.data) return py::none();
  MovingAverage filter(chosen_kernels(), x.width, alpha, m, x.rows);
  const bool is_flat = py::reinterpret_borrow<Array>(given).ndim() == 1;
  py::array out = is_flat ? new_array(py::detail::npy_api::NPY_FLOAT_, {x.rows})
                          : py::array(new_matrix(x.rows, x.width));
  filter.push(x.data, x.rows, static_cast<float*>(out.mutable_data()));
  return std::move(out);
}

// For evenly spaced rows. Also gives None if any is not finite.
py::object try_windows(py::handle given, int length) {
  const MatrixView x = plain_view(given);
  if (!x.data || length < 1 || int64_t{length} * x.width > 1 << 20) return py::none();
  // The kernel reads past its end, which the caller's array may not allow.
  const int size = x.rows * x.width, safe = std::max(size - kPadding, 0);
  float tail[2 * kPadding] = {};
  std::copy(x.data + safe, x.data + size, tail);
  const Kernels& kernels = chosen_kernels();
  if (!kernels.is_ordinary(x.data, safe, 1, 0) || !kernels.is_ordinary(tail, kPadding, 1, 0))
    return py::none();
  py::array windows = new_array(py::detail::npy_api::NPY_FLOAT_, {x.rows, length, x.width});
  auto* out = static_cast<float*>(windows.mutable_data());
  for (int r = 0; r < x.rows; ++r) {
    const int known = std::min(r + 1, length);
    for (int slot = known; slot < length; ++slot) out = std::copy_n(x.data, x.width, out);
    out = std::copy(x.row(r + 1 - known), x.row(r + 1), out);
  }
  return std::move(windows);
}

}  // namespace

void bind_arrays_at_once(py::module_& module) {
  module.def("try_wma", try_wma);
  module.def("try_windows", try_windows);
}

}  // namespace pyedge::bindings
