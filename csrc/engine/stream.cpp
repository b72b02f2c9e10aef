#include "engine/stream.h"

#include <limits>

namespace pyedge {

Stream::Stream(Windower windower_in, LabFeedback feedback_in, std::vector<float> fed_half_width)
    : windower(std::move(windower_in)),
      feedback(std::move(feedback_in)),
      fed_half_width_(std::move(fed_half_width)),
      window_(windower.length() * windower.signals()),
      values_(feedback.targets()),
      qualified_(2 * feedback.targets() + 3),
      none_(3 * feedback.targets(), std::numeric_limits<float>::quiet_NaN()) {
  if (fed_half_width_.size() != values_.size()) throw PlanError("each target needs an interval");
}

Outcome Stream::push(const Program& program, double time, const float* row, float* result) {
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
  return finish(time, state, fault, values_.data(), qualified_.data(), result);
}

Outcome Stream::finish(double time, WindowState state, Fault fault, const float* values,
                       const float* qualified, float* result) noexcept {
  const int targets = feedback.targets();
  // A value from a padded window would put its own error into the bias.
  const bool is_sound = fault == Fault::kNone && state == WindowState::kFull;
  feedback.record(time, is_sound ? values : none_.data());
  if (fault != Fault::kNone) {
    std::copy(none_.begin(), none_.end(), result);
    return static_cast<Outcome>(fault);
  }
  for (int t = 0; t < targets; ++t) {
    bool is_fresh;
    result[t] = values[t] + feedback.level(t, time, &is_fresh);
    const float half_width = is_fresh ? fed_half_width_[t] : qualified[targets + t] - values[t];
    result[targets + t] = result[t] - half_width;
    result[2 * targets + t] = result[t] + half_width;
  }
  if (state == WindowState::kWarmingUp) return Outcome::kWarmingUp;
  const float over = qualified[2 * targets];
  if (over != 1 && over != 2) return Outcome::kGood;
  return static_cast<Outcome>(static_cast<int>(Outcome::kFirstDistance) + (over == 2));
}

}  // namespace pyedge
