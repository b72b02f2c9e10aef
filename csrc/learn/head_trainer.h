// Gradient descent on a stack of fully connected layers, over cached features.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "kernels/mmd.h"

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

// One term of balanced distribution adaptation: weight * MMD^2(a batch's values, reference).
struct Alignment {
  float weight = 0;
  MatrixView reference;
  std::vector<float> bandwidths;  // none for the linear kernel
};

struct TrainerOptions {
  bool adam = true;
  float momentum = 0.9f;   // for SGD, and Adam's beta 1
  float anchor_decay = 0;  // adds anchor_decay / 2 * |weights - first weights|^2 to the loss
  int batch_size = 32;
  uint64_t seed = 0;
  Alignment marginal;     // on the last layer's inputs
  Alignment conditional;  // on the outputs
};

struct Samples {
  MatrixView features;
  const float* offsets;  // [rows, first layer's outputs], added before its activation; or null
  const float* labels;   // [rows, outputs], NaN where unknown; null for predicting
};

// The loss is the mean squared error over known labels, plus the alignment terms.
// It copies the layers and references. Throws std::invalid_argument if their sizes disagree.
class HeadTrainer {
 public:
  HeadTrainer(const Kernels& kernels, const std::vector<HeadLayer>& layers,
              const TrainerOptions& options);

  int layer_count() const { return static_cast<int>(layers_.size()); }
  int inputs(int layer) const { return layers_[layer].inputs; }
  int outputs(int layer) const { return layers_[layer].outputs; }

  // Shuffled passes over the samples. Later calls continue where this one stops.
  void train(const Samples& samples, int epochs, float rate);
  void predict(const Samples& samples, float* out) noexcept;
  // Finds the gradient for one batch, without the anchor term, and changes no weight.
  void differentiate(const Samples& batch);

  // weight: [outputs, inputs]
  void read_layer(int layer, float* weight, float* bias) const;
  void read_gradient(int layer, float* weight, float* bias) const;

 private:
  // Parameters are [inputs + 1, stride], with the bias as the last row.
  struct Layer {
    int inputs, outputs, stride;
    Activation activation;
    bool trainable;
    float freedom;
    Buffer<float> parameters, anchor, gradient, mean, square;
    Buffer<float> values, deltas;  // [batch, stride]
  };
  struct Term {
    float weight;
    int rows;
    Buffer<float> reference;
    Mmd mmd;
  };

  std::optional<Term> make_term(const Alignment& alignment, int width) const;
  void forward(const Samples& samples, const int* rows, int count) noexcept;
  void backward(const Samples& samples, const int* rows, int count) noexcept;
  void align(std::optional<Term>& term, Layer& layer, int count) noexcept;
  void update(float rate) noexcept;
  static void unpack(const Layer& layer, const Buffer<float>& packed, float* weight, float* bias);

  const Kernels& kernels_;
  TrainerOptions options_;
  std::vector<Layer> layers_;
  int first_trainable_ = 0;
  std::optional<Term> marginal_, conditional_;
  Buffer<float> batch_, transposed_, compact_, term_gradient_;
  std::vector<int> order_;
  std::mt19937_64 random_;
  int64_t steps_ = 0;
};

}  // namespace pyedge
