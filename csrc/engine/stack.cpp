// A combiner with a kernel regression on top.
#include "engine/dense.h"

namespace pyedge {
namespace {

// out[t] = a dense layer's + sum over s of coefficient[t, s] * exp(-gamma[t] * |z - support|^2),
// where z is every member's value for target t. The input is [members, targets].
class Stack : public Step {
 public:
  explicit Stack(const OpReader& op)
      : kernels_(op.kernels), trend_(op, "", op.only_input(), Activation::kNone) {
    targets_ = trend_.outputs();
    members_ = op.only_input().size() / targets_;
    count_ = op.tensor("support", {targets_, members_, OpReader::kAny}).shape[2];
    op.require(members_ * targets_ == op.only_input().size() && count_ % kPadding == 0,
               "needs whole members, and support vectors by sixteens");
    support_ = op.floats("support", {targets_, members_, count_});
    coefficient_ = op.floats("coefficient", {targets_, count_});
    gamma_ = op.floats("gamma", {targets_});
    norms_ = Buffer<float>(static_cast<size_t>(targets_) * count_);
    const float* value = support_.data();
    for (int row = 0; row < targets_ * members_; ++row) {
      float* norms = &norms_[static_cast<size_t>(row / members_) * count_];
      for (int s = 0; s < count_; ++s, ++value) norms[s] += *value * *value;
    }
    shape = op.checked(targets_, 1);
  }

  size_t scratch_size(int rows) const override {
    return std::max(trend_.scratch_size(rows), static_cast<size_t>(rows) * count_);
  }

  void run(const Block& block) const noexcept override {
    const Rows x = block.inputs[0], dots{block.scratch, count_};
    trend_.run(block.rows, x, block.out, block.scratch);
    FloatProduct task;
    task.rows = block.rows;
    task.width = count_;
    task.right_stride = task.out_stride = count_;
    task.out = dots.data;
    for (int t = 0; t < targets_; ++t) {
      const size_t first = static_cast<size_t>(t) * count_;
      task.left = {x.data + t, x.stride, members_, targets_};
      task.right = &support_[first * members_];
      kernels_.multiply(task);
      for (int r = 0; r < block.rows; ++r) {
        float norm = 0;
        for (int m = 0; m < members_; ++m) norm += x[r][m * targets_ + t] * x[r][m * targets_ + t];
        block.out[r][t] += kernels_.rbf_row(dots[r], count_, norm, &norms_[first],
                                            &coefficient_[first], &gamma_[t], 1);
      }
    }
  }

 private:
  const Kernels& kernels_;
  Linear trend_;
  int targets_, members_, count_;
  Buffer<float> support_, norms_, coefficient_, gamma_;
};

}  // namespace

StepPointer make_stack(const OpReader& op) { return std::make_unique<Stack>(op); }

}  // namespace pyedge
