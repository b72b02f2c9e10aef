#include "learn/head_trainer.h"

#include <numeric>

namespace pyedge {

HeadTrainer::HeadTrainer(const Kernels& kernels, const std::vector<HeadLayer>& layers,
                         const Optimiser& optimiser, int batch_size, uint64_t seed,
                         const Alignment& marginal, const Alignment& conditional)
    : head(kernels, layers, optimiser, batch_size),
      batch_size_(batch_size),
      order_(seed),
      marginal_(make_term(kernels, marginal, head.last().inputs)),
      conditional_(make_term(kernels, conditional, head.outputs())) {}

std::optional<HeadTrainer::Term> HeadTrainer::make_term(const Kernels& kernels,
                                                        const Alignment& alignment,
                                                        int width) const {
  if (alignment.weight == 0) return std::nullopt;
  const MatrixView reference = alignment.reference;
  require_for_training(reference.rows > 0 && reference.width == width,
                       "a reference has the wrong shape");
  const size_t batch = static_cast<size_t>(batch_size_) * width;
  return Term{alignment.weight,
              reference.rows,
              Buffer<float>(reference.data, static_cast<size_t>(reference.rows) * width),
              Buffer<float>(batch),
              Buffer<float>(batch),
              Mmd(kernels, batch_size_ + reference.rows, width, alignment.bandwidths)};
}

void HeadTrainer::train(const Samples& samples, int epochs, float rate) {
  const int rows = samples.features.rows;
  if (order_.rows.size() != static_cast<size_t>(rows)) {
    order_.rows.resize(rows);
    std::iota(order_.rows.begin(), order_.rows.end(), 0);
  }
  // Batches of nearly equal size: a last one of a row or two would have a wild MMD.
  const int64_t batches = divide_up(rows, batch_size_);
  for (int epoch = 0; epoch < epochs; ++epoch) {
    order_.shuffle();
    for (int64_t batch = 0; batch < batches; ++batch) {
      const int count = static_cast<int>((batch + 1) * rows / batches - batch * rows / batches);
      differentiate(samples, order_.next(count), count);
      head.update(rate);
    }
  }
}

void HeadTrainer::differentiate(const Samples& batch) {
  require_for_training(batch.features.rows <= batch_size_, "more rows than the batch size");
  std::vector<int> rows(batch.features.rows);
  std::iota(rows.begin(), rows.end(), 0);
  differentiate(batch, rows.data(), batch.features.rows);
}

void HeadTrainer::differentiate(const Samples& samples, const int* rows, int count) noexcept {
  head.forward(samples, rows, count);
  head.set_squared_error(samples, rows, count);
  align(conditional_, head.last(), count);
  const int last = head.layer_count() - 1;
  for (int index = last; index >= head.first_trainable(); --index) {
    if (index == last - 1) align(marginal_, head.layer(index), count);
    head.backward(index, count, true, index > head.first_trainable());
  }
}

void HeadTrainer::align(std::optional<Term>& term, Perceptron::Layer& layer, int count) noexcept {
  if (!term) return;
  const int width = layer.outputs;
  copy_rows(layer.values.data(), layer.stride, count, width, term->values.data(), width);
  term->mmd.gradient({term->values.data(), count, width},
                     {term->reference.data(), term->rows, width}, term->gradient.data());
  const float weight = term->weight;
  for (int r = 0; r < count; ++r) {
    float* deltas = &layer.deltas[r * layer.stride];
    const float* gradient = &term->gradient[r * width];
    for (int c = 0; c < width; ++c) deltas[c] += weight * gradient[c];
  }
}

}  // namespace pyedge
