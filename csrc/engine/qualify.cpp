// Steps that say how far a value can be trusted.
#include "engine/step.h"

namespace pyedge {
namespace {

// Hotelling's T2 inside a principal subspace, and Q, the squared distance from it.
class Distance : public Step {
 public:
  explicit Distance(const OpReader& op) : kernels_(op.kernels), inputs_(op.only_input().size()) {
    rank_ = op.tensor("loadings", {OpReader::kAny, inputs_}).shape[0];
    loadings_ = op.floats("loadings", {rank_, inputs_});
    centre_ = op.floats("centre", {inputs_});
    gain_ = op.floats("gain", {inputs_});
    variance_ = op.floats("variance", {rank_});
    shape = {2, 1};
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
    }
  }

 private:
  const Kernels& kernels_;
  int inputs_, rank_;
  Buffer<float> loadings_, centre_, gain_, variance_;
};

// From values and distances: the lower bounds, the upper bounds, and then the number, counted from
// one, of the first distance that is over its limit (zero for none). With a route
// as a third input, its phase and distance follow.
class Qualify : public Step {
 public:
  explicit Qualify(const OpReader& op) {
    op.require(op.inputs.size() == 2 || (op.inputs.size() == 3 && op.inputs[2].size() > 2),
               "takes values, distances and perhaps a route");
    route_size_ = op.inputs.size() == 3 ? op.inputs[2].size() : 0;
    targets_ = op.inputs[0].size();
    distances_ = op.inputs[1].size();
    half_width_ = op.floats("half_width", {targets_});
    limits_ = op.floats("limits", {distances_});
    shape = op.checked(2 * targets_ + (route_size_ ? 3 : 1), 1);
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      const float *values = block.inputs[0][r], *distances = block.inputs[1][r];
      float* out = block.out[r];
      for (int t = 0; t < targets_; ++t) {
        out[t] = values[t] - half_width_[t];
        out[targets_ + t] = values[t] + half_width_[t];
      }
      int over = 0;
      for (int d = distances_; d > 0; --d) {
        if (!(distances[d - 1] <= limits_[d - 1])) over = d;
      }
      out[2 * targets_] = static_cast<float>(over);
      if (route_size_) std::copy_n(block.inputs[2][r] + route_size_ - 2, 2, out + 2 * targets_ + 1);
    }
  }

 private:
  int targets_, distances_, route_size_;
  Buffer<float> half_width_, limits_;
};

}  // namespace

StepPointer make_distance(const OpReader& op) { return std::make_unique<Distance>(op); }
StepPointer make_qualify(const OpReader& op) { return std::make_unique<Qualify>(op); }

}  // namespace pyedge
