#include "bindings/arrays.h"
#include "kernels/dispatch.h"
#include "learn/adversarial_trainer.h"
#include "learn/head_trainer.h"

namespace pyedge::bindings {
namespace {

using MaybeArray = std::optional<Array>;
using GivenLayer = std::tuple<Array, Array, int, bool, float>;
using GivenAlignment = std::optional<std::tuple<float, Array, std::vector<float>>>;

py::tuple mmd(const Array& x_array, const Array& y_array, const std::vector<float>& bandwidths,
              bool with_gradient) {
  const MatrixView x = view(x_array, "x"), y = view(y_array, "y", -1, x.width);
  if (x.rows == 0 || y.rows == 0) throw py::value_error("MMD needs rows on both sides");
  Array x_gradient = new_matrix(with_gradient ? x.rows : 0, x.width);
  Array y_gradient = new_matrix(with_gradient ? y.rows : 0, x.width);
  float* x_out = with_gradient ? x_gradient.mutable_data() : nullptr;
  float* y_out = with_gradient ? y_gradient.mutable_data() : nullptr;
  Mmd kernel(chosen_kernels(), x.rows + y.rows, x.width, bandwidths);
  double value;
  {
    const py::gil_scoped_release release;
    value = kernel.compute(x, y, x_out, y_out);
  }
  return py::make_tuple(value, x_gradient, y_gradient);
}

py::tuple route(const Array& x_array, const Array& centroid_array, bool with_squares) {
  const MatrixView x = view(x_array, "x"),
                   centroids = view(centroid_array, "centroids", -1, x.width);
  py::array_t<int32_t> nearest(x.rows);
  Array distance(x.rows), squares = new_matrix(centroids.rows, with_squares ? x.rows : 0);
  Buffer<float> scratch(static_cast<size_t>(kRoutingRows) * x.width);
  const Routing task{x.data,
                     x.width,
                     x.rows,
                     x.width,
                     centroids.data,
                     centroids.rows,
                     scratch.data(),
                     nearest.mutable_data(),
                     distance.mutable_data(),
                     with_squares ? squares.mutable_data() : nullptr};
  const Kernels& kernels = chosen_kernels();
  {
    const py::gil_scoped_release release;
    kernels.route(task);
  }
  return py::make_tuple(nearest, distance, squares);
}

Alignment alignment(const GivenAlignment& given) {
  if (!given) return {};
  const auto& [weight, reference, bandwidths] = *given;
  return {weight, view(reference, "a reference"), bandwidths};
}

std::vector<HeadLayer> layers_of(const std::vector<GivenLayer>& given) {
  std::vector<HeadLayer> layers;
  for (const auto& [weight, bias, activation, trainable, freedom] : given) {
    if (activation < 0 || activation > kLastActivation) throw py::value_error("unknown activation");
    layers.push_back({view(weight, "a weight", static_cast<int>(bias.size())), bias.data(),
                      static_cast<Activation>(activation), trainable, freedom});
  }
  return layers;
}

Samples samples(const Perceptron& head, const Array& features, const MaybeArray& offsets,
                const Array* labels) {
  const MatrixView x = view(features, "features", -1, head.inputs());
  return {x, offsets ? view(*offsets, "offsets", x.rows, head.layer(0).outputs).data : nullptr,
          labels ? view(*labels, "labels", x.rows, head.outputs()).data : nullptr};
}

Array predict(Perceptron& head, const Array& features, const MaybeArray& offsets) {
  const Samples given = samples(head, features, offsets, nullptr);
  Array out = new_matrix(given.features.rows, head.outputs());
  head.predict(given, out.mutable_data());
  return out;
}

template <void (Perceptron::*kReader)(int, float*, float*) const>
py::tuple read(const Perceptron& head, int index) {
  if (index < 0 || index >= head.layer_count()) throw py::index_error();
  Array weight = new_matrix(head.layer(index).outputs, head.layer(index).inputs);
  Array bias(head.layer(index).outputs);
  (head.*kReader)(index, weight.mutable_data(), bias.mutable_data());
  return py::make_tuple(weight, bias);
}

template <class Trainer>
void train(Trainer& trainer, const Array& features, const MaybeArray& offsets, const Array& labels,
           int epochs, float rate) {
  const Samples given = samples(trainer.head, features, offsets, &labels);
  const py::gil_scoped_release release;
  trainer.train(given, epochs, rate);
}

}  // namespace

void bind_learning(py::module_& module) {
  using namespace py::literals;
  using Layers = std::vector<GivenLayer>;
  module.def("mmd", mmd);
  module.def("route", route);
  py::class_<Optimiser>(module, "Optimiser")
      .def(py::init<bool, float, float>(), "adam"_a, "momentum"_a, "anchor_decay"_a);
  py::class_<Perceptron>(module, "Perceptron")
      .def(py::init([](const Layers& layers) {
        return Perceptron(chosen_kernels(), layers_of(layers), {}, 64);
      }))
      .def("predict", predict)
      .def("layer", read<&Perceptron::read_layer>)
      .def("gradient", read<&Perceptron::read_gradient>);
  py::class_<HeadTrainer>(module, "HeadTrainer")
      .def(py::init([](const Layers& layers, const Optimiser& optimiser, int batch_size,
                       uint64_t seed, const GivenAlignment& marginal,
                       const GivenAlignment& conditional) {
        return HeadTrainer(chosen_kernels(), layers_of(layers), optimiser, batch_size, seed,
                           alignment(marginal), alignment(conditional));
      }))
      .def_readonly("head", &HeadTrainer::head)
      .def("train", train<HeadTrainer>)
      .def("differentiate", [](HeadTrainer& trainer, const Array& features,
                               const MaybeArray& offsets, const Array& labels) {
        trainer.differentiate(samples(trainer.head, features, offsets, &labels));
      });
  py::class_<AdversarialTrainer>(module, "AdversarialTrainer")
      .def(py::init([](const Layers& layers, const Optimiser& optimiser, int batch_size,
                       uint64_t seed, const Layers& discriminator, float weight, float rate,
                       int unlabelled_batch) {
        return AdversarialTrainer(chosen_kernels(), layers_of(layers), optimiser, batch_size, seed,
                                  {layers_of(discriminator), weight, rate, unlabelled_batch});
      }))
      .def_readonly("head", &AdversarialTrainer::head)
      .def_readonly("discriminator", &AdversarialTrainer::discriminator)
      .def("train", train<AdversarialTrainer>);
}

}  // namespace pyedge::bindings
