// Loads and runs any bytes as a plan. Only a PlanError may come of it.
#include <cstring>

#include "engine/program.h"
#include "kernels/dispatch.h"

size_t plans_run = 0;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kHeader = 16, kRows = 5, kMaxRowSize = 1 << 16;
  std::string bytes(data, data + size);
  if (size >= kHeader) {  // mutations would never get past the checksum
    const uint32_t sum = pyedge::checksum(std::string_view(bytes).substr(kHeader));
    std::memcpy(&bytes[kHeader - sizeof sum], &sum, sizeof sum);
  }
  try {
    const pyedge::Plan plan = pyedge::parse_plan(bytes);
    if (plan.ops.empty()) return 0;
    const pyedge::Program program(plan, {plan.ops.front().name}, {plan.ops.back().name},
                                  pyedge::chosen_kernels());
    if (program.row_size() > kMaxRowSize) return 0;  // valid, but too slow to learn from
    std::vector<float> x(kRows * program.input_shape(0).size()),
        y(kRows * program.output_shape(0).size());
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 7) - 2;
    const float* input = x.data();
    float* output = y.data();
    for (size_t rows : {size_t{1}, kRows}) program.run(rows, &input, &output, nullptr);
    ++plans_run;
  } catch (const pyedge::PlanError&) {
  }
  return 0;
}
