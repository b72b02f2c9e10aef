// Steps that say how far a value can be trusted.
#include <cmath>

#include "engine/outcome.h"

namespace pyedge {
namespace {

// Hotelling's T2 inside a principal subspace, and Q, the squared distance from it. With ranges
// for the last inputs, a third value is the Finding for the first one outside its range.
class Distance : public Step {
 public:
  explicit Distance(const OpReader& op) : kernels_(op.kernels), inputs_(op.only_input().size()) {
    rank_ = op.tensor("loadings", {OpReader::kAny, inputs_}).shape[0];
    loadings_ = op.floats("loadings", {rank_, inputs_});
    centre_ = op.floats("centre", {inputs_});
    gain_ = op.floats("gain", {inputs_});
    variance_ = op.floats("variance", {rank_});
    if (op.has("low")) {
      ranged_ = op.tensor("low", {OpReader::kAny}).shape[0];
      op.require(ranged_ <= inputs_, "has more ranges than inputs");
      low_ = op.floats("low", {ranged_});
      high_ = op.floats("high", {ranged_});
      is_text_ = op.floats("is_text", {ranged_});
    }
    shape = {ranged_ ? 3 : 2, 1};
  }

  size_t scratch_size(int) const override { return 2 * padded(inputs_) + rank_; }

  void run(const Block& block) const noexcept override {
    float* centred = block.scratch;
    float* residual = centred + padded(inputs_);
    float* scores = residual + padded(inputs_);
    // Q is summed from the residual itself: |x|^2 - |scores|^2 would cancel to noise.
    FloatProduct remove;
    remove.rows = 1;
    remove.width = padded(inputs_);
    remove.left = {scores, 0, rank_};
    remove.right = loadings_.data();
    remove.right_stride = inputs_;
    remove.bias = centred;
    remove.out = residual;
    for (int r = 0; r < block.rows; ++r) {
      kernels_.standardise(block.inputs[0][r], inputs_, centre_.data(), gain_.data(), centred);
      kernels_.dot_rows(centred, inputs_, loadings_.data(), inputs_, nullptr, rank_, scores);
      float t2 = 0;
      for (int k = 0; k < rank_; ++k) {
        t2 += scores[k] * scores[k] / variance_[k];
        scores[k] = -scores[k];
      }
      kernels_.multiply(remove);
      block.out[r][0] = t2;
      kernels_.dot_rows(residual, inputs_, residual, 0, nullptr, 1, &block.out[r][1]);
      if (ranged_) block.out[r][2] = static_cast<float>(first_outside(block.inputs[0][r]));
    }
  }

 private:
  int first_outside(const float* row) const noexcept {
    const int first = inputs_ - ranged_;
    for (int i = 0; i < ranged_; ++i) {
      const float value = row[first + i];
      const bool is_text = is_text_[i] > 0;
      if (value < low_[i] || value > high_[i] || (is_text && value != std::floor(value))) {
        return kFirstInput + 2 * (first + i) + is_text;
      }
    }
    return kNothingFound;
  }

  const Kernels& kernels_;
  int inputs_, rank_, ranged_ = 0;
  Buffer<float> loadings_, centre_, gain_, variance_, low_, high_, is_text_;
};

// From values and distances: the lower bounds, the upper bounds, and then a Finding. With a route
// as a third input, its phase and distance follow. With a threshold, the values are probabilities
// and the half widths are in log-odds.
class Qualify : public Step {
 public:
  explicit Qualify(const OpReader& op) {
    op.require(op.inputs.size() == 2 || (op.inputs.size() == 3 && op.inputs[2].size() > 2),
               "takes values, distances and perhaps a route");
    op.require(op.inputs[1].size() == 2 || op.inputs[1].size() == 3, "takes two distances");
    route_size_ = op.inputs.size() == 3 ? op.inputs[2].size() : 0;
    targets_ = op.inputs[0].size();
    is_probability_ = op.has("threshold");
    has_ranges_ = op.inputs[1].size() == 3;
    half_width_ = op.floats("half_width", {targets_});
    if ((grows_ = op.has("growth"))) {
      growth_ = op.floats("growth", {targets_});
      floor_ = op.floats("floor", {targets_});
    }
    limits_ = op.floats("limits", {2});
    if (op.has("phase_limit")) phase_limit_ = op.floats("phase_limit", {1})[0];
    shape = op.checked(2 * targets_ + (route_size_ ? 3 : 1), 1);
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      const float *values = block.inputs[0][r], *distances = block.inputs[1][r];
      float* out = block.out[r];
      // Past the limits, an error grows about as the distance does, of which these are squares.
      const float excess = std::max(distances[0] / limits_[0], distances[1] / limits_[1]);
      const bool is_out_of_range = has_ranges_ && distances[2] > 0;
      const float least = is_out_of_range ? kExtrapolating : 1;
      const float widening =
          excess > 1 ? std::clamp(std::sqrt(excess), least, kMaxWidening) : least;
      for (int t = 0; t < targets_; ++t) {
        const float value = values[t];
        const float size = grows_ ? 1 + growth_[t] * std::max(value - floor_[t], 0.0f) : 1;
        const float reach = widening * size * half_width_[t];
        if (is_probability_) {
          const float odds = std::exp(std::min(reach, 30.0f));
          out[t] = value / (value + (1 - value) * odds);
          out[targets_ + t] = value * odds / (value * odds + (1 - value));
        } else {
          out[t] = value - reach;
          out[targets_ + t] = value + reach;
        }
      }
      float finding = kNothingFound;
      if (route_size_) {
        std::copy_n(block.inputs[2][r] + route_size_ - 2, 2, out + 2 * targets_ + 1);
        if (out[2 * targets_ + 2] > phase_limit_) finding = kOverPhase;
      }
      if (!(distances[1] <= limits_[1])) finding = kOverQ;
      if (!(distances[0] <= limits_[0])) finding = kOverT2;
      if (is_out_of_range) finding = distances[2];
      out[2 * targets_] = finding;
    }
  }

 private:
  static constexpr float kExtrapolating = 2, kMaxWidening = 10;

  int targets_, route_size_;
  bool is_probability_, has_ranges_, grows_;
  float phase_limit_ = HUGE_VALF;
  Buffer<float> half_width_, growth_, floor_, limits_;
};

}  // namespace

StepPointer make_distance(const OpReader& op) { return std::make_unique<Distance>(op); }
StepPointer make_qualify(const OpReader& op) { return std::make_unique<Qualify>(op); }

}  // namespace pyedge
