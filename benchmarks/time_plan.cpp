// Prints the median microseconds for one row, without Python: time_plan PLAN FLOAT32_ROWS
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>

#include "engine/program.h"
#include "kernels/dispatch.h"

static std::string contents(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

int main(int, char** arguments) {
  const pyedge::Program program(pyedge::parse_plan(contents(arguments[1])), {"input"}, {"output"},
                                pyedge::chosen_kernels());
  const std::string bytes = contents(arguments[2]);
  std::vector<float> x(bytes.size() / sizeof(float)), values(program.output_shape(0).size());
  std::memcpy(x.data(), bytes.data(), x.size() * sizeof(float));
  const size_t width = program.input_shape(0).size(), rows = x.size() / width;
  float* output = values.data();

  std::vector<double> times(1001);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (size_t row = 0; row < rows; ++row) {
      const float* input = &x[row * width];
      program.run(1, &input, &output, nullptr);
    }
    const auto taken = std::chrono::steady_clock::now() - start;
    time = std::chrono::duration<double, std::micro>(taken).count() / static_cast<double>(rows);
  }
  std::sort(times.begin(), times.end());
  std::printf("%.2f\n", times[times.size() / 2]);
}
