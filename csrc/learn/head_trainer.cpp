#include "learn/head_trainer.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace pyedge {
namespace {

constexpr float kSquareDecay = 0.999f;

void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

}  // namespace

HeadTrainer::HeadTrainer(const Kernels& kernels, const std::vector<HeadLayer>& layers,
                         const TrainerOptions& options)
    : kernels_(kernels), options_(options), random_(options.seed) {
  require(!layers.empty() && options.batch_size > 0, "a head needs a layer and a batch size");
  const size_t batch = options.batch_size;
  size_t largest = 0, widest = 0;
  for (const HeadLayer& given : layers) {
    const int inputs = given.weight.width, outputs = given.weight.rows, stride = padded(outputs);
    require(inputs > 0 && outputs > 0 && (layers_.empty() || layers_.back().outputs == inputs),
            "each layer must take the outputs of the one before");
    const size_t size = static_cast<size_t>(inputs + 1) * stride, kept = given.trainable ? size : 0;
    Buffer<float> parameters(size);
    transpose(given.weight.data, inputs, outputs, inputs, parameters.data(), stride);
    std::copy_n(given.bias, outputs, &parameters[size - stride]);
    Buffer<float> anchor(parameters.data(), kept);
    if (!layers_.empty())
      largest = std::max(largest, static_cast<size_t>(outputs) * padded(inputs));
    widest = std::max<size_t>(widest, outputs);
    layers_.push_back({inputs, outputs, stride, given.activation, given.trainable, given.freedom,
                       std::move(parameters), std::move(anchor), Buffer<float>(kept),
                       Buffer<float>(kept), Buffer<float>(kept), Buffer<float>(batch * stride),
                       Buffer<float>(batch * stride)});
  }
  while (first_trainable_ < layer_count() && !layers_[first_trainable_].trainable) {
    ++first_trainable_;
  }
  require(first_trainable_ < layer_count(), "no layer is trainable");
  marginal_ = make_term(options.marginal, layers_.back().inputs);
  conditional_ = make_term(options.conditional, layers_.back().outputs);
  batch_ = Buffer<float>(batch * inputs(0));
  transposed_ = Buffer<float>(largest);
  compact_ = Buffer<float>(batch * widest);
  term_gradient_ = Buffer<float>(batch * widest);
}

std::optional<HeadTrainer::Term> HeadTrainer::make_term(const Alignment& alignment,
                                                        int width) const {
  if (alignment.weight == 0) return std::nullopt;
  const MatrixView reference = alignment.reference;
  require(reference.rows > 0 && reference.width == width, "a reference has the wrong shape");
  return Term{alignment.weight, reference.rows,
              Buffer<float>(reference.data, static_cast<size_t>(reference.rows) * width),
              Mmd(kernels_, options_.batch_size + reference.rows, width, alignment.bandwidths)};
}

void HeadTrainer::train(const Samples& samples, int epochs, float rate) {
  const int rows = samples.features.rows;
  if (order_.size() != static_cast<size_t>(rows)) {
    order_.resize(rows);
    std::iota(order_.begin(), order_.end(), 0);
  }
  // Batches of nearly equal size: a last one of a row or two would have a wild MMD.
  const int64_t batches = divide_up(rows, options_.batch_size);
  for (int epoch = 0; epoch < epochs; ++epoch) {
    // std::shuffle differs between standard libraries.
    for (int i = rows - 1; i > 0; --i) std::swap(order_[i], order_[random_() % (i + 1)]);
    for (int64_t batch = 0; batch < batches; ++batch) {
      const int64_t begin = batch * rows / batches, end = (batch + 1) * rows / batches;
      forward(samples, &order_[begin], static_cast<int>(end - begin));
      backward(samples, &order_[begin], static_cast<int>(end - begin));
      update(rate);
    }
  }
}

void HeadTrainer::predict(const Samples& samples, float* out) noexcept {
  constexpr int kMaxRows = 64;
  const Layer& last = layers_.back();
  for (int begin = 0, count; begin < samples.features.rows; begin += count) {
    count = std::min({kMaxRows, options_.batch_size, samples.features.rows - begin});
    int rows[kMaxRows];
    std::iota(rows, rows + count, begin);
    forward(samples, rows, count);
    copy_rows(last.values.data(), last.stride, count, last.outputs,
              out + static_cast<ptrdiff_t>(begin) * last.outputs, last.outputs);
  }
}

void HeadTrainer::differentiate(const Samples& batch) {
  require(batch.features.rows <= options_.batch_size, "more rows than the batch size");
  std::vector<int> rows(batch.features.rows);
  std::iota(rows.begin(), rows.end(), 0);
  forward(batch, rows.data(), batch.features.rows);
  backward(batch, rows.data(), batch.features.rows);
}

void HeadTrainer::forward(const Samples& samples, const int* rows, int count) noexcept {
  const ptrdiff_t width = inputs(0);
  for (int r = 0; r < count; ++r) {
    std::copy_n(samples.features.row(rows[r]), width, &batch_[r * width]);
  }
  Columns<float> x{batch_.data(), width, inputs(0)};
  const float* offsets = samples.offsets;
  for (Layer& layer : layers_) {
    FloatProduct task;
    task.rows = count;
    task.width = layer.stride;
    task.left[0] = x;
    task.right = layer.parameters.data();
    task.right_stride = task.out_stride = layer.stride;
    task.bias = task.right + static_cast<ptrdiff_t>(layer.inputs) * layer.stride;
    task.out = layer.values.data();
    kernels_.multiply(task);
    for (int r = 0; offsets && r < count; ++r) {
      const float* offset = offsets + static_cast<ptrdiff_t>(rows[r]) * layer.outputs;
      for (int c = 0; c < layer.outputs; ++c) task.out[r * layer.stride + c] += offset[c];
    }
    kernels_.activate(task.out, count * layer.stride, layer.activation);
    offsets = nullptr;
    x = {task.out, layer.stride, layer.outputs};
  }
}

void HeadTrainer::backward(const Samples& samples, const int* rows, int count) noexcept {
  Layer& last = layers_.back();
  int known = 0;
  for (int r = 0; r < count; ++r) {
    for (int c = 0; c < last.outputs; ++c) {
      const float label = samples.labels[static_cast<ptrdiff_t>(rows[r]) * last.outputs + c];
      const int at = r * last.stride + c;
      last.deltas[at] = std::isnan(label) ? 0.0f : last.values[at] - label;
      known += !std::isnan(label);
    }
  }
  const float gain = 2.0f / static_cast<float>(std::max(known, 1));
  for (int i = 0; i < count * last.stride; ++i) last.deltas[i] *= gain;
  align(conditional_, last, count);

  for (int index = layer_count() - 1; index >= first_trainable_; --index) {
    Layer& layer = layers_[index];
    Layer* below = index > 0 ? &layers_[index - 1] : nullptr;
    kernels_.activation_gradient(layer.deltas.data(), layer.values.data(), count * layer.stride,
                                 layer.activation);
    if (layer.trainable) {
      FloatProduct weights;  // inputs' * deltas
      weights.rows = layer.inputs;
      weights.width = layer.stride;
      weights.left[0] = below ? Columns<float>{below->values.data(), 1, count, below->stride}
                              : Columns<float>{batch_.data(), 1, count, layer.inputs};
      weights.right = layer.deltas.data();
      weights.right_stride = weights.out_stride = layer.stride;
      weights.out = layer.gradient.data();
      kernels_.multiply(weights);
      const float one = 1;
      FloatProduct bias = weights;
      bias.rows = 1;
      bias.left[0] = {&one, 0, count, 0};
      bias.out += static_cast<ptrdiff_t>(layer.inputs) * layer.stride;
      kernels_.multiply(bias);
    }
    if (index == first_trainable_) break;
    transpose(layer.parameters.data(), layer.stride, layer.inputs, layer.outputs,
              transposed_.data(), below->stride);
    FloatProduct deltas;
    deltas.rows = count;
    deltas.width = below->outputs;
    deltas.left[0] = {layer.deltas.data(), layer.stride, layer.outputs};
    deltas.right = transposed_.data();
    deltas.right_stride = deltas.out_stride = below->stride;
    deltas.out = below->deltas.data();
    kernels_.multiply(deltas);
    if (&layer == &last) align(marginal_, *below, count);
  }
}

void HeadTrainer::align(std::optional<Term>& term, Layer& layer, int count) noexcept {
  if (!term) return;
  const int width = layer.outputs;
  copy_rows(layer.values.data(), layer.stride, count, width, compact_.data(), width);
  term->mmd.gradient({compact_.data(), count, width}, {term->reference.data(), term->rows, width},
                     term_gradient_.data());
  const float weight = term->weight;
  for (int r = 0; r < count; ++r) {
    for (int c = 0; c < width; ++c) {
      layer.deltas[r * layer.stride + c] += weight * term_gradient_[r * width + c];
    }
  }
}

void HeadTrainer::update(float rate) noexcept {
  const auto unbiased = [step = static_cast<double>(++steps_)](float decay) {
    return static_cast<float>(1 / (1 - std::pow(decay, step)));
  };
  if (options_.adam) rate *= unbiased(options_.momentum);
  OptimiserStep step{options_.adam, 0, options_.momentum, kSquareDecay, unbiased(kSquareDecay), 0};
  for (Layer& layer : layers_) {
    if (!layer.trainable) continue;
    const auto apply = [&](int from, int count, float own_rate, float decay) {
      step.rate = own_rate;
      step.anchor_decay = decay;
      kernels_.optimise(step, count, &layer.gradient[from], &layer.anchor[from],
                        &layer.parameters[from], &layer.mean[from], &layer.square[from]);
    };
    apply(0, layer.inputs * layer.stride, rate * layer.freedom,
          options_.anchor_decay / (layer.freedom * layer.freedom));
    apply(layer.inputs * layer.stride, layer.stride, rate, 0);
  }
}

void HeadTrainer::unpack(const Layer& layer, const Buffer<float>& packed, float* weight,
                         float* bias) {
  transpose(packed.data(), layer.stride, layer.inputs, layer.outputs, weight, layer.inputs);
  std::copy_n(&packed[static_cast<size_t>(layer.inputs) * layer.stride], layer.outputs, bias);
}

void HeadTrainer::read_layer(int layer, float* weight, float* bias) const {
  unpack(layers_[layer], layers_[layer].parameters, weight, bias);
}

void HeadTrainer::read_gradient(int layer, float* weight, float* bias) const {
  require(layers_[layer].trainable, "a frozen layer has no gradient");
  unpack(layers_[layer], layers_[layer].gradient, weight, bias);
}

}  // namespace pyedge
