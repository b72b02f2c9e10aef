// Steps for networks that choose, for each row, which inputs to look at.
#include "engine/dense.h"

namespace pyedge {
namespace {

// A gated linear unit: the first half of a product, times the sigmoid of the second. With
// `residual`, its input is added, from `start` on.
class Gated : public Step {
 public:
  explicit Gated(const OpReader& op)
      : kernels_(op.kernels), linear_(op, "", op.only_input(), Activation::kNone) {
    op.require(linear_.outputs() % 2 == 0, "needs a gate for each value");
    shape = op.checked(linear_.outputs() / 2, 1);
    if (op.attribute("residual", 0, 1)) {
      start_ = op.attribute("start", 0, op.only_input().size() - shape.size());
    }
  }

  size_t scratch_size(int rows) const override {
    return static_cast<size_t>(rows) * stride() + linear_.scratch_size(rows);
  }

  void run(const Block& block) const noexcept override {
    const Rows sums{block.scratch, stride()};
    linear_.run(block.rows, block.inputs[0], sums, sums[block.rows]);
    for (int r = 0; r < block.rows; ++r) {
      const float* addend = start_ < 0 ? nullptr : block.inputs[0][r] + start_;
      kernels_.gate_halves(sums[r], shape.size(), addend, block.out[r]);
    }
  }

 private:
  ptrdiff_t stride() const { return padded(linear_.outputs()) + kPadding; }

  const Kernels& kernels_;
  Linear linear_;
  int start_ = -1;
};

// A mask: the sparsemax of a product on the first input, from `start` on. The later inputs are
// earlier masks, each of which multiplies the scores by `relaxation` minus itself.
class Attend : public Step {
 public:
  explicit Attend(const OpReader& op)
      : kernels_(op.kernels), earlier_(static_cast<int>(op.inputs.size()) - 1) {
    op.require(earlier_ >= 0, "takes features, and then the earlier masks");
    start_ = op.attribute("start", 0, op.inputs[0].size() - 1);
    linear_ = Linear(op, "", {op.inputs[0].size() - start_, 1}, Activation::kNone);
    relaxation_ = op.floats("relaxation", {1})[0];
    shape = op.checked(linear_.outputs(), 1);
    for (int k = 1; k <= earlier_; ++k) {
      op.require(op.inputs[k].size() == shape.size(), "has masks of unequal size");
    }
  }

  size_t scratch_size(int rows) const override { return linear_.scratch_size(rows); }

  void run(const Block& block) const noexcept override {
    const Rows features{block.inputs[0].data + start_, block.inputs[0].stride};
    linear_.run(block.rows, features, block.out, block.scratch);
    for (int k = 1; k <= earlier_; ++k) {
      for (int r = 0; r < block.rows; ++r) {
        kernels_.multiply_by_room(block.out[r], shape.size(), relaxation_, block.inputs[k][r]);
      }
    }
    for (int r = 0; r < block.rows; ++r) kernels_.sparsemax(block.out[r], shape.size());
  }

 private:
  const Kernels& kernels_;
  int earlier_, start_;
  float relaxation_;
  Linear linear_;
};

// Each run of the first input, times the second.
class Weigh : public Step {
 public:
  explicit Weigh(const OpReader& op) : kernels_(op.kernels) {
    op.require(op.inputs.size() == 2 && op.inputs[0].size() % op.inputs[1].size() == 0,
               "takes whole runs of values, and a mask");
    shape = op.checked(op.inputs[0].size(), 1);
    count_ = op.inputs[1].size();
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      kernels_.weigh_runs(block.inputs[0][r], shape.size(), block.inputs[1][r], count_,
                          block.out[r]);
    }
  }

 private:
  const Kernels& kernels_;
  int count_;
};

// The sum of the ReLU of each input's first `count` values.
class RectifiedSum : public Step {
 public:
  explicit RectifiedSum(const OpReader& op) : terms_(static_cast<int>(op.inputs.size())) {
    op.require(terms_ > 0, "has nothing to add");
    for (const Shape& input : op.inputs) shape = {op.attribute("count", 1, input.size()), 1};
  }

  void run(const Block& block) const noexcept override {
    const int count = padded(shape.size());
    for (int r = 0; r < block.rows; ++r) {
      float* __restrict out = block.out[r];
      for (int k = 0; k < terms_; ++k) {
        const float* x = block.inputs[k][r];
        for (int i = 0; i < count; ++i) out[i] = (k ? out[i] : 0.0f) + std::max(x[i], 0.0f);
      }
    }
  }

 private:
  int terms_;
};

// From pairs of a step's result and its mask: the mean mask, each weighted by the sum of the ReLU
// of its result's first `count` values.
class Attribute : public Step {
 public:
  explicit Attribute(const OpReader& op) : inputs_(static_cast<int>(op.inputs.size())) {
    op.require(inputs_ > 0 && inputs_ % 2 == 0, "takes pairs of a result and a mask");
    shape = op.checked(op.inputs[1].size(), 1);
    for (int k = 0; k < inputs_; k += 2) {
      count_ = op.attribute("count", 1, op.inputs[k].size());
      op.require(op.inputs[k + 1].size() == shape.size(), "has masks of unequal size");
    }
  }

  void run(const Block& block) const noexcept override {
    constexpr float kLeast = 1e-12f;  // if no step adds anything, all count alike
    for (int r = 0; r < block.rows; ++r) {
      float *out = block.out[r], total = 0;
      std::fill_n(out, shape.size(), 0.0f);
      for (int k = 0; k < inputs_; k += 2) {
        float weight = kLeast;
        for (int i = 0; i < count_; ++i) weight += std::max(block.inputs[k][r][i], 0.0f);
        for (int i = 0; i < shape.size(); ++i) out[i] += weight * block.inputs[k + 1][r][i];
        total += weight;
      }
      for (int i = 0; i < shape.size(); ++i) out[i] /= total;
    }
  }

 private:
  int inputs_, count_;
};

// A piecewise-linear embedding: several runs of (x - centre) * gain, each held within its bounds.
class Ramps : public Step {
 public:
  explicit Ramps(const OpReader& op) : kernels_(op.kernels), count_(op.only_input().size()) {
    const int runs = op.tensor("centre", {OpReader::kAny, count_}).shape[0];
    shape = op.checked(static_cast<int64_t>(runs) * count_, 1);
    centre_ = op.floats("centre", {runs, count_});
    gain_ = op.floats("gain", {runs, count_});
    low_ = op.floats("low", {runs, count_});
    high_ = op.floats("high", {runs, count_});
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      float* __restrict out = block.out[r];
      for (int at = 0; at < shape.size(); at += count_) {
        kernels_.standardise(block.inputs[0][r], count_, &centre_[at], &gain_[at], out + at);
      }
      for (int i = 0; i < shape.size(); ++i) out[i] = std::min(std::max(out[i], low_[i]), high_[i]);
    }
  }

 private:
  const Kernels& kernels_;
  int count_;
  Buffer<float> centre_, gain_, low_, high_;
};

}  // namespace

StepPointer make_gated(const OpReader& op) { return std::make_unique<Gated>(op); }
StepPointer make_attend(const OpReader& op) { return std::make_unique<Attend>(op); }
StepPointer make_weigh(const OpReader& op) { return std::make_unique<Weigh>(op); }
StepPointer make_rectified_sum(const OpReader& op) { return std::make_unique<RectifiedSum>(op); }
StepPointer make_attribute(const OpReader& op) { return std::make_unique<Attribute>(op); }
StepPointer make_ramps(const OpReader& op) { return std::make_unique<Ramps>(op); }

}  // namespace pyedge
