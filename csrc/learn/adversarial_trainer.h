// Adversarial semi-supervised training of a head on cached features.
#pragma once

#include "learn/perceptron.h"

namespace pyedge {

struct Adversary {
  std::vector<HeadLayer> layers;  // from [features, values] to one logit
  float weight;                   // of the adversarial loss
  float rate;
  int unlabelled_batch;
};

// Each step, a discriminator learns to tell (features, lab value) from (features, the head's value)
// on unlabelled rows. The head then minimises its squared error on labelled rows plus
// weight * -log D(features, its value) on unlabelled ones, the form that does not saturate.
// Where a labelled row lacks a target, the head's own value stands in.
class AdversarialTrainer {
 public:
  AdversarialTrainer(const Kernels& kernels, const std::vector<HeadLayer>& layers,
                     const Optimiser& optimiser, int batch_size, uint64_t seed,
                     const Adversary& adversary);

  Perceptron head, discriminator;

  // An epoch is one pass over the labelled rows; unlabelled ones are drawn in turn. Later calls,
  // with the same samples, continue where this one stops.
  void train(const Samples& samples, int epochs, float rate);

 private:
  void step(const Samples& samples, int labelled, int unlabelled, float rate) noexcept;
  void train_discriminator(const Samples& samples, int labelled, int unlabelled) noexcept;
  void add_adversarial_deltas(int unlabelled) noexcept;

  const Kernels* kernels_;
  int batch_size_, unlabelled_batch_;
  float weight_, discriminator_rate_;
  Shuffler labelled_, unlabelled_;
  std::vector<int> batch_;  // unlabelled rows first
};

}  // namespace pyedge
