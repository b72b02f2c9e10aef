// Steps that share rows among local models.
#include "engine/step.h"

namespace pyedge {
namespace {

// Each centroid's share of a row, then the nearest one's number and its distance.
//
// Hard routing gives the nearest everything. Soft routing gives fuzzy C-means memberships with a
// fuzzifier of 1.5, so that the output does not jump at a boundary. With `pinned`, those are the
// shares, whatever the row.
class Route : public Step {
 public:
  explicit Route(const OpReader& op)
      : kernels_(op.kernels), width_(op.only_input().size()), is_soft_(op.attribute("soft", 0, 1)) {
    count_ = op.tensor("centroids", {OpReader::kAny, width_}).shape[0];
    centroids_ = op.floats("centroids", {count_, width_});
    if (op.has("pinned")) pinned_ = op.floats("pinned", {count_});
    op.checked(width_, kRoutingRows);
    shape = op.checked(count_ + 2, 1);
  }

  size_t scratch_size(int rows) const override {
    return static_cast<size_t>(kRoutingRows) * width_ + static_cast<size_t>(count_ + 2) * rows;
  }

  void run(const Block& block) const noexcept override {
    const ptrdiff_t rows = block.rows;
    float* distance = block.scratch + kRoutingRows * width_;
    auto* nearest = reinterpret_cast<int32_t*>(distance + rows);
    float* squares = distance + 2 * rows;
    kernels_.route({block.inputs[0].data, block.inputs[0].stride, rows, width_, centroids_.data(),
                    count_, block.scratch, nearest, distance, is_soft_ ? squares : nullptr});
    for (int r = 0; r < rows; ++r) {
      float* out = block.out[r];
      if (pinned_.data()) {
        std::copy_n(pinned_.data(), count_, out);
      } else if (is_soft_) {
        memberships(squares + r, rows, count_, out);
      } else {
        for (int k = 0; k < count_; ++k) out[k] = k == nearest[r];
      }
      out[count_] = static_cast<float>(nearest[r]);
      out[count_ + 1] = distance[r];
    }
  }

 private:
  static void memberships(const float* squares, ptrdiff_t stride, int count, float* out) noexcept {
    constexpr float kTiny = 1e-12f;
    float least = squares[0], total = 0;
    for (int k = 1; k < count; ++k) least = std::min(least, squares[k * stride]);
    for (int k = 0; k < count; ++k) {
      const float ratio = (least + kTiny) / (squares[k * stride] + kTiny);
      total += out[k] = ratio * ratio;
    }
    for (int k = 0; k < count; ++k) out[k] /= total;
  }

  const Kernels& kernels_;
  int width_, count_;
  bool is_soft_;
  Buffer<float> centroids_, pinned_;
};

// The local models' values, weighted by a route's shares. Those without a share are never read, so
// the Program need not compute them.
class Mix : public Step {
 public:
  explicit Mix(const OpReader& op) : count_(static_cast<int>(op.inputs.size()) - 1) {
    op.require(count_ > 0 && op.inputs[0].size() == count_ + 2,
               "takes a route and a value for each share");
    shape = op.checked(op.inputs[1].size(), 1);
    for (int k = 1; k <= count_; ++k)
      op.require(op.inputs[k].size() == shape.size(), "mixes unequal values");
  }

  void run(const Block& block) const noexcept override {
    for (int r = 0; r < block.rows; ++r) {
      float* out = block.out[r];
      for (int i = 0; i < shape.size(); ++i) {
        float sum = 0;
        for (int k = 0; k < count_; ++k) {
          const float share = block.inputs[0][r][k];
          if (share != 0) sum += share * block.inputs[k + 1][r][i];
        }
        out[i] = sum;
      }
    }
  }

 private:
  int count_;
};

}  // namespace

StepPointer make_route(const OpReader& op) { return std::make_unique<Route>(op); }
StepPointer make_mix(const OpReader& op) { return std::make_unique<Mix>(op); }

}  // namespace pyedge
