#include "bindings/running.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace pyedge::bindings {
namespace {

using Clock = std::chrono::steady_clock;

// Below about this many floats of work, winning the GIL back could take longer than the call.
constexpr size_t kLongCall = 1 << 16;
// Starting a thread takes some tens of microseconds, so each must have this much to do.
constexpr std::chrono::microseconds kWorthAThread{150}, kShare{40};

// Rows that threads take in shares, so that a slow or busy core holds nobody up.
class Job {
 public:
  Job(const Program& program, size_t rows, const float* const* inputs, float* const* outputs,
      Fault* faults)
      : program_(program), rows_(rows), inputs_(inputs), outputs_(outputs), faults_(faults) {}

  // False once every row is taken.
  bool run_next(size_t share) {
    const size_t first = next_.fetch_add(share);
    if (first >= rows_) return false;
    std::vector<const float*> inputs(program_.input_count());
    std::vector<float*> outputs(program_.output_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = inputs_[i] + first * program_.input_shape(i).size();
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = outputs_[i] + first * program_.output_shape(i).size();
    }
    program_.run(std::min(share, rows_ - first), inputs.data(), outputs.data(),
                 faults_ ? faults_ + first : nullptr);
    return true;
  }

  void run_rest(size_t share) noexcept {
    try {
      while (run_next(share)) continue;
    } catch (const std::bad_alloc&) {
      has_failed = true;
    }
  }

  std::atomic<bool> has_failed{false};

 private:
  const Program& program_;
  size_t rows_;
  const float* const* inputs_;
  float* const* outputs_;
  Fault* faults_;
  std::atomic<size_t> next_{0};
};

}  // namespace

size_t allowed_threads() {
  size_t cores = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
  for (const char* name : {"PYEDGE_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = std::getenv(name);
    if (const long count = text ? std::strtol(text, nullptr, 10) : 0; count > 0) {
      return std::min<size_t>(count, 256);
    }
  }
  return std::max<size_t>(cores, 1);
}

void run(const Program& program, size_t rows, const float* const* inputs, float* const* outputs,
         Fault* faults) {
  if (rows * program.row_size() < kLongCall) return program.run(rows, inputs, outputs, faults);
  const size_t block = program.block_rows(), most = rows > 2 * block ? allowed_threads() : 1;
  const py::gil_scoped_release release;
  if (most == 1) return program.run(rows, inputs, outputs, faults);

  // The first block shows what the rest is worth.
  Job job(program, rows, inputs, outputs, faults);
  const Clock::time_point start = Clock::now();
  job.run_next(block);
  const Clock::duration each = Clock::now() - start + Clock::duration(1);
  const size_t blocks = rows / block - 1, share = block * (1 + kShare / each);
  const auto worth = static_cast<size_t>(each * static_cast<int64_t>(blocks) / kWorthAThread);
  std::vector<std::thread> others;
  others.reserve(most);
  try {
    while (others.size() + 1 < std::min({most, worth, blocks})) {
      others.emplace_back([&] { job.run_rest(share); });
    }
  } catch (const std::system_error&) {  // at the system's limit, fewer threads do the same work
  }
  job.run_rest(share);
  for (std::thread& other : others) other.join();
  if (job.has_failed) throw std::bad_alloc();
}

}  // namespace pyedge::bindings
