// A stack of fully connected layers that can be trained, one batch at a time.
#pragma once

#include <random>
#include <vector>

#include "kernels/buffer.h"

namespace pyedge {

struct HeadLayer {
  MatrixView weight;  // [outputs, inputs]
  const float* bias;
  Activation activation;
  bool trainable;
  // The size of change expected in its weights. Their rate is times this, and their anchor decay
  // over its square.
  float freedom;
};

struct Optimiser {
  bool adam = true;
  float momentum = 0.9f;   // for SGD, and Adam's beta 1
  float anchor_decay = 0;  // adds anchor_decay / 2 * |weights - first weights|^2 to the loss
};

struct Samples {
  MatrixView features;
  const float* offsets;  // [rows, first layer's outputs], added before its activation; or null
  const float* labels;   // [rows, outputs], NaN where unknown; null for predicting
};

// Hands out all of some rows in a seeded, shuffled order, again and again.
class Shuffler {
 public:
  explicit Shuffler(uint64_t seed) : random_(seed) {}

  std::vector<int> rows;

  void shuffle() noexcept;
  // Reshuffles when too few are left. `count` is at most rows.size().
  const int* next(int count) noexcept;

 private:
  std::mt19937_64 random_;
  size_t used_ = SIZE_MAX / 2;
};

class Perceptron {
 public:
  // Parameters are [inputs + 1, stride], with the bias as the last row.
  struct Layer {
    int inputs, outputs, stride;
    Activation activation;
    bool trainable;
    float freedom;
    Buffer<float> parameters, anchor, gradient, mean, square;
    Buffer<float> values, deltas;  // [batch, stride]; deltas are the loss's gradient by the values
  };

  // Copies the layers. Throws std::invalid_argument if their sizes disagree.
  Perceptron(const Kernels& kernels, const std::vector<HeadLayer>& layers,
             const Optimiser& optimiser, int max_batch);

  int layer_count() const { return static_cast<int>(layers_.size()); }
  int first_trainable() const { return first_trainable_; }
  Layer& layer(int index) { return layers_[index]; }
  const Layer& layer(int index) const { return layers_[index]; }
  Layer& last() { return layers_.back(); }
  int inputs() const { return layers_.front().inputs; }
  int outputs() const { return layers_.back().outputs; }
  float* input_row(int r) { return &batch_[static_cast<size_t>(r) * inputs()]; }

  // Copies those rows of the samples into the batch, and runs it.
  void forward(const Samples& samples, const int* rows, int count) noexcept;
  // Runs a batch that was written through input_row.
  void forward(int count) noexcept { run(nullptr, nullptr, count); }
  void predict(const Samples& samples, float* out) noexcept;

  // Sets the last deltas to the gradient of the mean squared error over known labels.
  void set_squared_error(const Samples& samples, const int* rows, int count) noexcept;
  // Takes a layer's deltas through its activation, to its gradient if `learn`, and then to the
  // deltas of the layer below if `pass_down`.
  void backward(int index, int count, bool learn, bool pass_down) noexcept;
  void backward(int count) noexcept;
  void update(float rate) noexcept;

  // weight: [outputs, inputs]
  void read_layer(int index, float* weight, float* bias) const;
  void read_gradient(int index, float* weight, float* bias) const;

 private:
  void run(const float* offsets, const int* rows, int count) noexcept;

  const Kernels* kernels_;
  Optimiser optimiser_;
  int max_batch_, first_trainable_ = 0;
  std::vector<Layer> layers_;
  Buffer<float> batch_, transposed_;
  int64_t steps_ = 0;
};

void require_for_training(bool condition, const char* complaint);

}  // namespace pyedge
