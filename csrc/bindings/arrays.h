// What the binding files share.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <limits>

#include "kernels/buffer.h"

namespace pyedge::bindings {

namespace py = pybind11;

using Array = py::array_t<float, py::array::c_style | py::array::forcecast>;

inline Array new_matrix(py::ssize_t rows, py::ssize_t width) { return Array({rows, width}); }

// Contiguous float32, and no subclass: a masked array means more than its data says.
inline bool is_plain_array(py::handle given) {
  return Py_TYPE(given.ptr()) == py::detail::npy_api::get().PyArray_Type_ && Array::check_(given);
}

// `rows` and `width` are checked unless negative.
inline MatrixView view(const Array& array, const char* name, int rows = -1, int width = -1) {
  if (array.ndim() != 2 || array.size() > std::numeric_limits<int>::max() ||
      (rows >= 0 && array.shape(0) != rows) || (width >= 0 && array.shape(1) != width)) {
    throw py::value_error(std::string(name) + " is not a matrix of the right size");
  }
  return {array.data(), static_cast<int>(array.shape(0)), static_cast<int>(array.shape(1))};
}

void bind_engine(py::module_& module);
void bind_series(py::module_& module);
void bind_learning(py::module_& module);

}  // namespace pyedge::bindings
