// A series model's whole path from one raw reading to a qualified result.
#pragma once

#include "engine/lab_feedback.h"
#include "engine/outcome.h"

namespace pyedge {

struct StreamSettings {
  std::vector<float> fed_half_width;  // each target's interval while lab values are fresh
  std::vector<float> frozen_after;    // how long each signal may stand still; empty for any time
  double lab_delay = 0;
};

// One thread at a time.
class Stream {
 public:
  using Held = std::pair<float, double>;  // a signal's latest value, and since when it has had it

  Stream(Windower windower, LabFeedback feedback, StreamSettings settings);

  const StreamSettings settings;
  Windower windower;
  LabFeedback feedback;
  std::vector<Held> held;  // one for each of settings.frozen_after

  // Forgets the readings and the lab values. Time may start again.
  void start_batch() noexcept;

  // With a program from the window to the output and the qualified values. Allocates nothing.
  // result: [3, targets] for value, lower and upper.
  Verdict push(const Program& program, double time, const float* row, float* result);

  // After a push with a routed model: the phase, and the distance from it.
  const float* phase() const { return &qualified_[qualified_.size() - 2]; }

  // The rest of `push`, for callers that cut windows and run the program themselves.
  Verdict finish(double time, const float* row, WindowState state, Fault fault, const float* values,
                 const float* qualified, float* result) noexcept;

 private:
  // The first signal that has stood still for too long, or -1.
  int watch_signals(double time, const float* row) noexcept;

  std::vector<float> window_, values_, qualified_, none_;
};

}  // namespace pyedge
