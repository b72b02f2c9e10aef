#include "learn/adversarial_trainer.h"

#include <cmath>

namespace pyedge {
namespace {

float sigmoid(float x) { return 1 / (1 + std::exp(-std::clamp(x, -30.0f, 30.0f))); }

}  // namespace

AdversarialTrainer::AdversarialTrainer(const Kernels& kernels, const std::vector<HeadLayer>& layers,
                                       const Optimiser& optimiser, int batch_size, uint64_t seed,
                                       const Adversary& adversary)
    : head(kernels, layers, optimiser, batch_size + adversary.unlabelled_batch),
      discriminator(kernels, adversary.layers, {optimiser.adam, optimiser.momentum, 0},
                    batch_size + adversary.unlabelled_batch),
      kernels_(&kernels),
      batch_size_(batch_size),
      unlabelled_batch_(adversary.unlabelled_batch),
      weight_(adversary.weight),
      discriminator_rate_(adversary.rate),
      labelled_(seed),
      unlabelled_(seed + 1),
      batch_(batch_size + adversary.unlabelled_batch) {
  require_for_training(batch_size > 0 && unlabelled_batch_ > 0, "batches cannot be empty");
  require_for_training(
      discriminator.inputs() == head.inputs() + head.outputs() && discriminator.outputs() == 1,
      "the discriminator must take the features and values, and give one logit");
}

void AdversarialTrainer::train(const Samples& samples, int epochs, float rate) {
  const int rows = samples.features.rows, targets = head.outputs();
  if (labelled_.rows.size() + unlabelled_.rows.size() != static_cast<size_t>(rows)) {
    labelled_.rows.clear();
    unlabelled_.rows.clear();
    for (int r = 0; r < rows; ++r) {
      const float* labels = samples.labels + static_cast<ptrdiff_t>(r) * targets;
      const bool is_bare =
          std::all_of(labels, labels + targets, [](float y) { return std::isnan(y); });
      (is_bare ? unlabelled_ : labelled_).rows.push_back(r);
    }
  }
  const int64_t known = labelled_.rows.size(), batches = divide_up(known, batch_size_);
  const int bare = std::min<int>(unlabelled_batch_, unlabelled_.rows.size());
  require_for_training(known > 0 && bare > 0, "both labelled and unlabelled rows are needed");
  for (int epoch = 0; epoch < epochs; ++epoch) {
    labelled_.shuffle();
    for (int64_t batch = 0; batch < batches; ++batch) {
      const int count = static_cast<int>((batch + 1) * known / batches - batch * known / batches);
      std::copy_n(labelled_.next(count), count,
                  std::copy_n(unlabelled_.next(bare), bare, batch_.data()));
      step(samples, count, bare, rate);
    }
  }
}

void AdversarialTrainer::step(const Samples& samples, int labelled, int unlabelled,
                              float rate) noexcept {
  const int count = labelled + unlabelled;
  head.forward(samples, batch_.data(), count);
  train_discriminator(samples, labelled, unlabelled);
  head.set_squared_error(samples, batch_.data(), count);
  add_adversarial_deltas(unlabelled);
  head.backward(count);
  head.update(rate);
}

void AdversarialTrainer::train_discriminator(const Samples& samples, int labelled,
                                             int unlabelled) noexcept {
  const int count = labelled + unlabelled, targets = head.outputs();
  for (int r = 0; r < count; ++r) {
    float* values = std::copy_n(head.input_row(r), head.inputs(), discriminator.input_row(r));
    for (int t = 0; t < targets; ++t) {
      const float label = samples.labels[static_cast<ptrdiff_t>(batch_[r]) * targets + t];
      values[t] = std::isnan(label) ? head.last().values[r * head.last().stride + t] : label;
    }
  }
  discriminator.forward(count);
  // Each kind counts for half, whatever the batch sizes.
  Perceptron::Layer& logits = discriminator.last();
  for (int r = 0; r < count; ++r) {
    const float real = sigmoid(logits.values[r * logits.stride]);
    logits.deltas[r * logits.stride] =
        r < unlabelled ? real / (2 * unlabelled) : (real - 1) / (2 * labelled);
  }
  discriminator.backward(count);
  discriminator.update(discriminator_rate_);
}

void AdversarialTrainer::add_adversarial_deltas(int unlabelled) noexcept {
  discriminator.forward(unlabelled);
  Perceptron::Layer& logits = discriminator.last();
  for (int r = 0; r < unlabelled; ++r) {
    logits.deltas[r * logits.stride] =
        weight_ * (sigmoid(logits.values[r * logits.stride]) - 1) / unlabelled;
  }
  for (int index = discriminator.layer_count() - 1; index >= 0; --index) {
    discriminator.backward(index, unlabelled, false, true);
  }
  // Only the gradient by the values is needed, and they are the first layer's last inputs.
  const Perceptron::Layer& first = discriminator.layer(0);
  const float* weights = &first.parameters[static_cast<size_t>(head.inputs()) * first.stride];
  for (int r = 0; r < unlabelled; ++r) {
    kernels_->dot_rows(&first.deltas[r * first.stride], first.outputs, weights, first.stride,
                       nullptr, head.outputs(), &head.last().deltas[r * head.last().stride]);
  }
}

}  // namespace pyedge
