// A series model's whole path from one raw reading to a qualified result.
#pragma once

#include "engine/lab_feedback.h"
#include "engine/program.h"

namespace pyedge {

// A reading's status and reason, in the order of pyedge.readings.
enum class Outcome : uint8_t {
  kGood = 0,
  kMissingInput = 1,
  kNoResult = 2,
  kFirstDistance = 3,  // and 4
  kWarmingUp = 5,
};

// One thread at a time.
class Stream {
 public:
  // `fed_half_width` is each target's interval while lab values are fresh.
  Stream(Windower windower, LabFeedback feedback, std::vector<float> fed_half_width);

  Windower windower;
  LabFeedback feedback;

  // With a program from the window to the output and the qualified values. Allocates nothing.
  // result: [3, targets] for value, lower and upper.
  Outcome push(const Program& program, double time, const float* row, float* result);

  // After a push with a routed model: the phase, and the distance from it.
  const float* phase() const { return &qualified_[qualified_.size() - 2]; }

  // The rest of `push`, for callers that cut windows and run the program themselves.
  Outcome finish(double time, WindowState state, Fault fault, const float* values,
                 const float* qualified, float* result) noexcept;

 private:
  std::vector<float> fed_half_width_, window_, values_, qualified_, none_;
};

}  // namespace pyedge
