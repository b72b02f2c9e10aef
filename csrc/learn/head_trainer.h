// Training a head on cached features, with balanced distribution adaptation (BDA).
#pragma once

#include <optional>

#include "kernels/mmd.h"
#include "learn/perceptron.h"

namespace pyedge {

// One term of BDA: weight * MMD^2(a batch's values, reference).
struct Alignment {
  float weight = 0;
  MatrixView reference;
  std::vector<float> bandwidths;  // none for the linear kernel
};

// The loss is the mean squared error over known labels, plus a marginal term on the last layer's
// inputs and a conditional one on the outputs. It copies the references.
class HeadTrainer {
 public:
  HeadTrainer(const Kernels& kernels, const std::vector<HeadLayer>& layers,
              const Optimiser& optimiser, int batch_size, uint64_t seed, const Alignment& marginal,
              const Alignment& conditional);

  Perceptron head;

  // Shuffled passes over the samples. Later calls continue where this one stops.
  void train(const Samples& samples, int epochs, float rate);
  // Finds the gradient for one batch, without the anchor term, and changes no weight.
  void differentiate(const Samples& batch);

 private:
  struct Term {
    float weight;
    int rows;
    Buffer<float> reference, values, gradient;
    Mmd mmd;
  };

  std::optional<Term> make_term(const Kernels& kernels, const Alignment& alignment,
                                int width) const;
  void differentiate(const Samples& samples, const int* rows, int count) noexcept;
  static void align(std::optional<Term>& term, Perceptron::Layer& layer, int count) noexcept;

  int batch_size_;
  Shuffler order_;
  std::optional<Term> marginal_, conditional_;
};

}  // namespace pyedge
