#include "bindings/arrays.h"
#include "kernels/scans.h"

namespace pyedge::bindings {
namespace {

py::tuple absorbance(const Array& dark, const Array& white, const Array& sample, float full_scale,
                     float max_noise) {
  const MatrixView scans = view(sample, "sample");
  Array out(scans.width);
  const ScanResult result =
      to_absorbance(view(dark, "dark", -1, scans.width), view(white, "white", -1, scans.width),
                    scans, {full_scale, max_noise}, out.mutable_data());
  return py::make_tuple(out, result.noise, scan_fault_text(result.fault));
}

}  // namespace

void bind_devices(py::module_& module) {
  module.def("buffer_bytes", [] { return buffer_bytes; });
  module.def("absorbance", absorbance);
}

}  // namespace pyedge::bindings
