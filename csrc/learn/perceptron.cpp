#include "learn/perceptron.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace pyedge {
namespace {

constexpr float kSquareDecay = 0.999f;

void unpack(const Perceptron::Layer& layer, const Buffer<float>& packed, float* weight,
            float* bias) {
  transpose(packed.data(), layer.stride, layer.inputs, layer.outputs, weight, layer.inputs);
  std::copy_n(&packed[static_cast<size_t>(layer.inputs) * layer.stride], layer.outputs, bias);
}

}  // namespace

void require_for_training(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

// std::shuffle differs between standard libraries.
void Shuffler::shuffle() noexcept {
  for (size_t i = rows.size(); i > 1; --i) std::swap(rows[i - 1], rows[random_() % i]);
  used_ = 0;
}

const int* Shuffler::next(int count) noexcept {
  if (used_ + count > rows.size()) shuffle();
  used_ += count;
  return rows.data() + used_ - count;
}

Perceptron::Perceptron(const Kernels& kernels, const std::vector<HeadLayer>& layers,
                       const Optimiser& optimiser, int max_batch)
    : kernels_(&kernels), optimiser_(optimiser), max_batch_(max_batch) {
  require_for_training(!layers.empty() && max_batch > 0, "a head needs a layer and a batch size");
  const size_t batch = max_batch;
  size_t largest = 0;
  for (const HeadLayer& given : layers) {
    const int inputs = given.weight.width, outputs = given.weight.rows, stride = padded(outputs);
    require_for_training(inputs > 0 && outputs > 0 && (layers_.empty() || last().outputs == inputs),
                         "each layer must take the outputs of the one before");
    const size_t size = static_cast<size_t>(inputs + 1) * stride, kept = given.trainable ? size : 0;
    Buffer<float> parameters(size);
    transpose(given.weight.data, inputs, outputs, inputs, parameters.data(), stride);
    std::copy_n(given.bias, outputs, &parameters[size - stride]);
    Buffer<float> anchor(parameters.data(), kept);
    if (!layers_.empty())
      largest = std::max(largest, static_cast<size_t>(outputs) * padded(inputs));
    layers_.push_back({inputs, outputs, stride, given.activation, given.trainable, given.freedom,
                       std::move(parameters), std::move(anchor), Buffer<float>(kept),
                       Buffer<float>(kept), Buffer<float>(kept), Buffer<float>(batch * stride),
                       Buffer<float>(batch * stride)});
  }
  while (first_trainable_ < layer_count() && !layers_[first_trainable_].trainable)
    ++first_trainable_;
  require_for_training(first_trainable_ < layer_count(), "no layer is trainable");
  batch_ = Buffer<float>(batch * inputs());
  transposed_ = Buffer<float>(largest);
}

void Perceptron::forward(const Samples& samples, const int* rows, int count) noexcept {
  for (int r = 0; r < count; ++r)
    std::copy_n(samples.features.row(rows[r]), inputs(), input_row(r));
  run(samples.offsets, rows, count);
}

void Perceptron::run(const float* offsets, const int* rows, int count) noexcept {
  Columns<float> x{batch_.data(), inputs(), inputs()};
  for (Layer& layer : layers_) {
    FloatProduct task;
    task.rows = count;
    task.width = layer.stride;
    task.left = x;
    task.right = layer.parameters.data();
    task.right_stride = task.out_stride = layer.stride;
    task.bias = task.right + static_cast<ptrdiff_t>(layer.inputs) * layer.stride;
    task.activation = layer.activation;
    task.out = layer.values.data();
    if (offsets) {
      for (int r = 0; r < count; ++r) {
        float* end = std::copy_n(offsets + static_cast<ptrdiff_t>(rows[r]) * layer.outputs,
                                 layer.outputs, task.out + r * layer.stride);
        std::fill_n(end, layer.stride - layer.outputs, 0.0f);
      }
      task.addend = task.out;
      offsets = nullptr;
    }
    kernels_->multiply(task);
    x = {task.out, layer.stride, layer.outputs};
  }
}

void Perceptron::predict(const Samples& samples, float* out) noexcept {
  constexpr int kMaxRows = 64;
  for (int begin = 0, count; begin < samples.features.rows; begin += count) {
    count = std::min({kMaxRows, max_batch_, samples.features.rows - begin});
    int rows[kMaxRows];
    std::iota(rows, rows + count, begin);
    forward(samples, rows, count);
    copy_rows(last().values.data(), last().stride, count, outputs(),
              out + static_cast<ptrdiff_t>(begin) * outputs(), outputs());
  }
}

void Perceptron::set_squared_error(const Samples& samples, const int* rows, int count) noexcept {
  Layer& layer = last();
  int known = 0;
  for (int r = 0; r < count; ++r) {
    for (int c = 0; c < layer.outputs; ++c) {
      const float label = samples.labels[static_cast<ptrdiff_t>(rows[r]) * layer.outputs + c];
      const int at = r * layer.stride + c;
      layer.deltas[at] = std::isnan(label) ? 0.0f : layer.values[at] - label;
      known += !std::isnan(label);
    }
  }
  const float gain = 2.0f / static_cast<float>(std::max(known, 1));
  for (int i = 0, size = count * layer.stride; i < size; ++i) layer.deltas[i] *= gain;
}

void Perceptron::backward(int count) noexcept {
  for (int index = layer_count() - 1; index >= first_trainable_; --index) {
    backward(index, count, true, index > first_trainable_);
  }
}

void Perceptron::backward(int index, int count, bool learn, bool pass_down) noexcept {
  Layer& layer = layers_[index];
  Layer* below = index > 0 ? &layers_[index - 1] : nullptr;
  kernels_->activation_gradient(layer.deltas.data(), layer.values.data(), count * layer.stride,
                                layer.activation);
  if (learn && layer.trainable) {
    FloatProduct weights;  // inputs' * deltas
    weights.rows = layer.inputs;
    weights.width = layer.stride;
    weights.left = below ? Columns<float>{below->values.data(), 1, count, below->stride}
                         : Columns<float>{batch_.data(), 1, count, layer.inputs};
    weights.right = layer.deltas.data();
    weights.right_stride = weights.out_stride = layer.stride;
    weights.out = layer.gradient.data();
    kernels_->multiply(weights);
    const float one = 1;
    FloatProduct bias = weights;
    bias.rows = 1;
    bias.left = {&one, 0, count, 0};
    bias.out += static_cast<ptrdiff_t>(layer.inputs) * layer.stride;
    kernels_->multiply(bias);
  }
  if (!pass_down || !below) return;
  transpose(layer.parameters.data(), layer.stride, layer.inputs, layer.outputs, transposed_.data(),
            below->stride);
  FloatProduct deltas;
  deltas.rows = count;
  deltas.width = below->outputs;
  deltas.left = {layer.deltas.data(), layer.stride, layer.outputs};
  deltas.right = transposed_.data();
  deltas.right_stride = deltas.out_stride = below->stride;
  deltas.out = below->deltas.data();
  kernels_->multiply(deltas);
}

void Perceptron::update(float rate) noexcept {
  const auto unbiased = [step = static_cast<double>(++steps_)](float decay) {
    return static_cast<float>(1 / (1 - std::pow(decay, step)));
  };
  if (optimiser_.adam) rate *= unbiased(optimiser_.momentum);
  OptimiserStep step{optimiser_.adam,        0, optimiser_.momentum, kSquareDecay,
                     unbiased(kSquareDecay), 0};
  for (Layer& layer : layers_) {
    if (!layer.trainable) continue;
    const auto apply = [&](int from, int count, float own_rate, float decay) {
      step.rate = own_rate;
      step.anchor_decay = decay;
      kernels_->optimise(step, count, &layer.gradient[from], &layer.anchor[from],
                         &layer.parameters[from], &layer.mean[from], &layer.square[from]);
    };
    apply(0, layer.inputs * layer.stride, rate * layer.freedom,
          optimiser_.anchor_decay / (layer.freedom * layer.freedom));
    apply(layer.inputs * layer.stride, layer.stride, rate, 0);
  }
}

void Perceptron::read_layer(int index, float* weight, float* bias) const {
  unpack(layers_[index], layers_[index].parameters, weight, bias);
}

void Perceptron::read_gradient(int index, float* weight, float* bias) const {
  require_for_training(layers_[index].trainable, "a frozen layer has no gradient");
  unpack(layers_[index], layers_[index].gradient, weight, bias);
}

}  // namespace pyedge
