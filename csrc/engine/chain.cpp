#include "engine/chain.h"

namespace pyedge {
namespace {

class ChainStep : public Step {
 public:
  ChainStep(const Kernels& kernels, std::vector<ChainLayer> layers, int share)
      : kernels_(kernels), layers_(std::move(layers)), share_(share) {
    shape = {layers_.back().outputs, 1};
    for (const ChainLayer& layer : layers_) {
      widest_ = std::max({widest_, padded(layer.inputs), padded(layer.outputs)});
    }
  }

  size_t scratch_size(int rows) const override {
    return chain_scratch() + (share_ < 0 ? 0 : static_cast<size_t>(rows + 1) * widest_);
  }

  void run(const Block& block) const noexcept override {
    const Rows x = block.inputs[0];
    Chain task{layers_.data(), static_cast<int>(layers_.size()),
               widest_,        block.rows,
               x.data,         x.stride,
               block.out.data, block.out.stride,
               block.scratch};
    const auto is_wanted = [&](int r) { return share_ < 0 || block.inputs[1][r][share_] != 0; };
    int wanted = 0;
    for (int r = 0; r < block.rows; ++r) wanted += is_wanted(r);
    if (wanted == block.rows) return kernels_.run_chain(task);

    // A row's results take the place of its inputs, which have been read by then.
    const Rows some{block.scratch + chain_scratch(), widest_};
    for (int r = 0, at = 0; r < block.rows; ++r) {
      if (is_wanted(r)) std::copy_n(x[r], layers_[0].inputs, some[at++]);
    }
    task.rows = wanted;
    task.x = task.out = some.data;
    task.stride = task.out_stride = some.stride;
    kernels_.run_chain(task);
    for (int r = 0, at = 0; r < block.rows; ++r) {
      if (is_wanted(r)) copy_rows(some[at++], 0, 1, shape.size(), block.out[r], 0);
    }
  }

 private:
  size_t chain_scratch() const { return 3 * static_cast<size_t>(widest_) * kRoutingRows; }

  const Kernels& kernels_;
  std::vector<ChainLayer> layers_;
  int share_, widest_ = 0;
};

}  // namespace

// An int8 layer needs its rows' peaks, which only a tiled layer before it gives.
bool can_follow(const ChainLayer* layer, const ChainLayer* next) {
  return next && (!next->scale || (layer && layer->stride));
}

StepPointer make_chain(const Kernels& kernels, std::vector<ChainLayer> layers, int share) {
  return std::make_unique<ChainStep>(kernels, std::move(layers), share);
}

}  // namespace pyedge
