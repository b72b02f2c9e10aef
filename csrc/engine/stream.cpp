#include "engine/stream.h"

#include <cmath>
#include <limits>

namespace pyedge {

Stream::Stream(Windower windower_in, LabFeedback feedback_in, StreamSettings settings_in)
    : settings(std::move(settings_in)),
      windower(std::move(windower_in)),
      feedback(std::move(feedback_in)),
      held(settings.frozen_after.size(), {NAN, 0}),
      window_(windower.length() * windower.signals()),
      values_(feedback.targets()),
      qualified_(2 * feedback.targets() + 3),
      none_(3 * feedback.targets(), std::numeric_limits<float>::quiet_NaN()) {
  if (settings.fed_half_width.size() != values_.size()) {
    throw PlanError("each target needs an interval");
  }
  if (!held.empty() && held.size() != static_cast<size_t>(windower.signals())) {
    throw PlanError("each signal needs a time after which it counts as frozen");
  }
}

void Stream::start_batch() noexcept {
  windower.clear();
  feedback.clear();
  std::fill(held.begin(), held.end(), Held{NAN, 0});
}

Verdict Stream::push(const Program& program, double time, const float* row, float* result) {
  if (program.input_count() != 1 || program.output_count() != 2 ||
      static_cast<size_t>(program.input_shape(0).size()) != window_.size() ||
      static_cast<size_t>(program.output_shape(0).size()) != values_.size() ||
      static_cast<size_t>(program.output_shape(1).size()) > qualified_.size() ||
      program.output_shape(1).size() <= 2 * feedback.targets()) {
    throw PlanError("the program does not fit the stream");
  }
  const WindowState state = windower.push(time, row, window_.data());
  Fault fault = Fault::kMissingInput;
  if (state != WindowState::kMissing) {
    const float* inputs[] = {window_.data()};
    float* outputs[] = {values_.data(), qualified_.data()};
    program.run(1, inputs, outputs, &fault);
  }
  return finish(time, row, state, fault, values_.data(), qualified_.data(), result);
}

Verdict Stream::finish(double time, const float* row, WindowState state, Fault fault,
                       const float* values, const float* qualified, float* result) noexcept {
  const int targets = feedback.targets();
  const int frozen = watch_signals(time, row);
  // A value from a padded window would put its own error into the bias.
  const bool is_sound = fault == Fault::kNone && state == WindowState::kFull;
  feedback.record(time, is_sound ? values : none_.data());
  const Verdict verdict = verdict_of(fault, qualified[2 * targets]);
  if (fault != Fault::kNone) {
    std::copy(none_.begin(), none_.end(), result);
    return verdict;
  }
  for (int t = 0; t < targets; ++t) {
    bool is_fresh;
    result[t] = values[t] + feedback.level(t, time, &is_fresh);
    const float usual = settings.fed_half_width[t], unaided = qualified[targets + t] - values[t];
    const float adapted = feedback.half_width(t, time, settings.lab_delay, usual);
    const float half_width = is_fresh ? adapted : std::max(unaided, adapted > usual ? adapted : 0);
    result[targets + t] = result[t] - half_width;
    result[2 * targets + t] = result[t] + half_width;
  }
  if (verdict.outcome >= Outcome::kOutOfRange) return verdict;
  if (frozen >= 0) return {Outcome::kFrozen, frozen};
  return state == WindowState::kWarmingUp ? Verdict{Outcome::kWarmingUp} : verdict;
}

int Stream::watch_signals(double time, const float* row) noexcept {
  int frozen = -1;
  for (int i = static_cast<int>(held.size()) - 1; i >= 0; --i) {
    auto& [value, since] = held[i];
    if (std::isnan(row[i])) continue;
    if (row[i] != value) held[i] = {row[i], time};
    if (time - since > settings.frozen_after[i]) frozen = i;
  }
  return frozen;
}

}  // namespace pyedge
