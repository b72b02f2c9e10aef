// Text inputs, from their codes.
#include "engine/step.h"

namespace pyedge {
namespace {

// The inputs whose count is zero, and then for each other input a 0 or 1 for each of its codes.
// Any other value gives that input's part of `unseen`.
class OneHot : public Step {
 public:
  explicit OneHot(const OpReader& op) {
    const int inputs = op.only_input().size();
    const Buffer<float> counts = op.floats("counts", {inputs});
    int64_t categories = 0;
    for (int i = 0; i < inputs; ++i) {
      op.require(counts[i] >= 0 && counts[i] <= kMaxValueSize, "has a count out of range");
      const int count = static_cast<int>(counts[i]);
      if (count) {
        texts_.push_back({i, count});
      } else {
        numbers_.push_back(i);
      }
      categories += count;
    }
    shape = op.checked(categories + static_cast<int64_t>(numbers_.size()), 1);
    unseen_ = op.floats("unseen", {static_cast<int>(categories)});
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      const float *x = block.inputs[0][r], *unseen = unseen_.data();
      float* out = block.out[r];
      for (int input : numbers_) *out++ = x[input];
      for (const auto [input, count] : texts_) {
        const float code = x[input];
        if (code >= 0 && code < count && code == static_cast<int>(code)) {
          std::fill_n(out, count, 0.0f);
          out[static_cast<int>(code)] = 1;
        } else {
          std::copy_n(unseen, count, out);
        }
        out += count;
        unseen += count;
      }
    }
  }

 private:
  struct Text {
    int input, count;
  };
  std::vector<int> numbers_;
  std::vector<Text> texts_;
  Buffer<float> unseen_;
};

}  // namespace

StepPointer make_one_hot(const OpReader& op) { return std::make_unique<OneHot>(op); }

}  // namespace pyedge
