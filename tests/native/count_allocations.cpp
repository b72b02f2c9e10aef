// Prints how often loading a plan allocates, and then how often predicting does.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "engine/program.h"
#include "kernels/dispatch.h"

static size_t allocations = 0;

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size, std::align_val_t alignment) {
  ++allocations;
  const size_t unit = static_cast<size_t>(alignment);
  return std::aligned_alloc(unit, (size + unit - 1) / unit * unit);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }

int main(int, char** arguments) {
  std::ifstream file(arguments[1], std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  const pyedge::Program program(pyedge::parse_plan(bytes), {"input"}, {"output", "qualified"},
                                pyedge::chosen_kernels());
  constexpr size_t kRows = 100;
  std::vector<float> x(kRows * program.input_shape(0).size());
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 17);
  std::vector<float> values(kRows * program.output_shape(0).size());
  std::vector<float> qualified(kRows * program.output_shape(1).size());
  const float* inputs[] = {x.data()};
  float* outputs[] = {values.data(), qualified.data()};

  const size_t loading = allocations;
  for (size_t rows : {size_t{1}, size_t{3}, kRows}) program.run(rows, inputs, outputs, nullptr);
  std::printf("%zu %zu\n", loading, allocations - loading);
}
