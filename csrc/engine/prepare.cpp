// Steps that prepare and join vectors. They always run in float.
#include "engine/step.h"

namespace pyedge {
namespace {

class Standardise : public Step {
 public:
  explicit Standardise(const OpReader& op) : kernels_(op.kernels) {
    shape = op.only_input();
    shape.is_bounded = false;
    centre_ = op.floats("centre", {shape.size()});
    gain_ = op.floats("gain", {shape.size()});
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      kernels_.standardise(block.inputs[0][r], shape.size(), centre_.data(), gain_.data(),
                           block.out[r]);
    }
  }

 private:
  const Kernels& kernels_;
  Buffer<float> centre_, gain_;
};

class Scatter : public Step {
 public:
  explicit Scatter(const OpReader& op) : kernels_(op.kernels) {
    shape = op.only_input();
    shape.is_bounded = false;
    may_give_nan = true;
    if (!op.has("projection")) return;
    projection_ = op.floats("projection", {shape.size()});
    level_ = op.floats("level", {1})[0];
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      kernels_.remove_scatter(block.inputs[0][r], shape.size(), projection_.data(), level_,
                              block.out[r]);
    }
  }

 private:
  const Kernels& kernels_;
  Buffer<float> projection_;
  float level_ = 0;
};

// With taps [length, 1], a filter that drops the ends; its taps are `spacing` values apart, so it
// can run down a window's rows. With taps [length, positions], each position has its own, centred
// on it, and zeros stand beyond the ends.
class Filter : public Step {
 public:
  explicit Filter(const OpReader& op) : kernels_(op.kernels) {
    const int inputs = op.only_input().size();
    const std::vector<int>& size = op.tensor("taps", {OpReader::kAny, OpReader::kAny}).shape;
    length_ = size[0];
    is_local_ = size[1] > 1;
    spacing_ = op.attribute("spacing", 1, is_local_ ? 1 : inputs);
    taps_ = op.floats("taps", {length_, is_local_ ? inputs : 1});
    shape = op.checked(is_local_ ? inputs : inputs - int64_t{length_ - 1} * spacing_, 1);
  }

  size_t scratch_size(int) const override { return is_local_ ? shape.size() + length_ : 0; }

  void run(const Block& block) const noexcept override {
    const int count = shape.size();
    if (is_local_) std::fill_n(block.scratch, scratch_size(1), 0.0f);
    for (int r = 0; r < block.rows; ++r) {
      const float* x = block.inputs[0][r];
      if (is_local_) std::copy_n(x, count, block.scratch + length_ / 2);
      kernels_.filter(is_local_ ? block.scratch : x, count, spacing_, taps_.data(), length_,
                      is_local_ ? count : 0, block.out[r]);
    }
  }

 private:
  const Kernels& kernels_;
  Buffer<float> taps_;
  int length_, spacing_;
  bool is_local_;
};

class Slice : public Step {
 public:
  explicit Slice(const OpReader& op) {
    const int inputs = op.only_input().size();
    start_ = op.attribute("start", 0, inputs - 1);
    shape = op.checked(op.attribute("count", 1, inputs - start_), 1);
  }

  void run(const Block& block) const noexcept override {
    copy_rows(block.inputs[0].data + start_, block.inputs[0].stride, block.rows, shape.size(),
              block.out.data, block.out.stride);
  }

 private:
  int start_;
};

class Concat : public Step {
 public:
  explicit Concat(const OpReader& op) : inputs_(op.inputs) {
    int64_t size = 0;
    for (Shape input : inputs_) size += input.size();
    shape = op.checked(size, 1);
  }

  void run(const Block& block) const noexcept override {
    float* out = block.out.data;
    for (size_t i = 0; i < inputs_.size(); out += inputs_[i++].size()) {
      copy_rows(block.inputs[i].data, block.inputs[i].stride, block.rows, inputs_[i].size(), out,
                block.out.stride);
    }
  }

 private:
  std::vector<Shape> inputs_;
};

}  // namespace

StepPointer make_standardise(const OpReader& op) { return std::make_unique<Standardise>(op); }
StepPointer make_scatter(const OpReader& op) { return std::make_unique<Scatter>(op); }
StepPointer make_filter(const OpReader& op) { return std::make_unique<Filter>(op); }
StepPointer make_slice(const OpReader& op) { return std::make_unique<Slice>(op); }
StepPointer make_concat(const OpReader& op) { return std::make_unique<Concat>(op); }

}  // namespace pyedge
