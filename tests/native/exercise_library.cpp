// Puts each model file through all of the C API: exercise_library ROWS MODEL...
//
// ROWS holds float32 inputs. For each model that loads, it prints how many allocations came after
// the load (counted only under AddressSanitizer), and a value from before and after a
// recalibration.
#include <cmath>
#include <cstdio>
#include <vector>

#include "pyedge.h"

extern "C" [[gnu::weak]] int __sanitizer_install_malloc_and_free_hooks(
    void (*)(const volatile void*, size_t), void (*)(const volatile void*));

static size_t allocations = 0;

static void exercise(const char* path, const std::vector<float>& x) {
  pyedge_options options{nullptr, 0, 24};
  pyedge_sensor *sensor, *moved = nullptr;
  const size_t at_start = allocations;
  if (pyedge_load_file(path, &options, &sensor) && pyedge_load_file(path, nullptr, &sensor)) return;
  const size_t width = pyedge_input_count(sensor), targets = pyedge_target_count(sensor);
  const size_t rows = x.size() / width;
  std::vector<float> labs(rows * targets);

  const size_t at_load = allocations;
  pyedge_reading reading{};
  for (size_t r = 0; r < rows; ++r) {
    if (pyedge_predict(sensor, &x[r * width], width, &reading)) {
      if (r == 3) pyedge_start_batch(sensor);
      pyedge_push(sensor, 60.0 * r, &x[r * width], width, &reading);
    }
    for (size_t t = 0; t < targets; ++t) labs[r * targets + t] = 1.2f * reading.value[t];
    pyedge_add_lab(sensor, 60.0 * r, &labs[r * targets], targets);
  }
  const float before = rows ? *reading.value : NAN;
  pyedge_recalibration result;
  pyedge_recalibrate(sensor, x.data(), labs.data(), rows < 24 ? rows : 24, &result);
  const size_t later = allocations - at_load;

  options = {result.calibration, result.calibration_size, 0};
  const bool has_moved = result.accepted && !pyedge_load_file(path, &options, &moved) &&
                         !pyedge_predict(moved, &x[(rows - 1) * width], width, &reading);
  std::printf("%zu %zu %g %g\n", at_load - at_start, later, before,
              has_moved ? *reading.value : NAN);
  pyedge_free(moved);
  pyedge_free(sensor);
}

int main(int count, char** paths) {
  if (__sanitizer_install_malloc_and_free_hooks) {
    __sanitizer_install_malloc_and_free_hooks([](const volatile void*, size_t) { ++allocations; },
                                              [](const volatile void*) {});
  }
  std::vector<float> x(1 << 16);
  std::FILE* file = std::fopen(paths[1], "rb");
  x.resize(std::fread(x.data(), sizeof(float), x.size(), file));
  std::fclose(file);
  for (int i = 2; i < count; ++i) exercise(paths[i], x);
}
