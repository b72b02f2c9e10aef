// Results as text. NumPy's conversion would take longer than most models do.
#include <charconv>
#include <cmath>
#include <cstdio>

#include "bindings/arrays.h"

namespace pyedge::bindings {
namespace {

constexpr int kRoom = 32;

// The fewest digits that read back as `value`, with a point or an exponent. Empty for NaN.
char* write_number(float value, char* text) {
  if (std::isnan(value)) return text;
#ifdef __cpp_lib_to_chars
  const float size = std::abs(value);
  const bool is_plain = size == 0 || (size >= 1e-4f && size < 1e7f);
  const auto form = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  char* end = std::to_chars(text, text + kRoom, value, form).ptr;
  return is_plain && value == std::floor(value) ? std::copy_n(".0", 2, end) : end;
#else  // before GCC 11
  return text + std::snprintf(text, kRoom, "%#.9g", value);
#endif
}

py::list numbers_as_text(const Array& values) {
  py::list cells(values.size());
  for (py::ssize_t i = 0; i < values.size(); ++i) {
    char text[kRoom];
    cells[i] = py::str(text, write_number(values.data()[i], text) - text);
  }
  return cells;
}

}  // namespace

void bind_numbers(py::module_& module) { module.def("numbers_as_text", numbers_as_text); }

}  // namespace pyedge::bindings
