// Fully connected layers, which other steps also contain.
#pragma once

#include "engine/weights.h"

namespace pyedge {

// out = activation(x * weights' + bias), by whichever kernel suits its size and precision.
class Linear {
 public:
  Linear() = default;
  Linear(const OpReader& op, const std::vector<Weights::Part>& parts, Shape input,
         Activation activation);
  // All rows of "<prefix>weight", with "<prefix>bias".
  Linear(const OpReader& op, const std::string& prefix, Shape input, Activation activation);

  int outputs() const { return outputs_; }
  const ChainLayer* chain_layer() const { return chained_.weights ? &chained_ : nullptr; }
  size_t scratch_size(int rows) const;
  void run(int rows, Rows x, Rows out, float* scratch) const noexcept;

 private:
  void run_int8(int rows, Rows x, Rows out, float* scratch) const noexcept;

  const Kernels* kernels_ = nullptr;
  int inputs_ = 0, outputs_ = 0;
  bool is_bounded_ = false;
  int spacing_ = 0, groups_ = 0;  // of int8 inputs
  Activation activation_ = Activation::kNone;
  Weights weights_;
  Int8Product small_;  // has rows if the layer is small and int8
  ChainLayer chained_{};
  Buffer<float> narrow_weights_, narrow_bias_;  // used instead when there are few outputs
};

}  // namespace pyedge
