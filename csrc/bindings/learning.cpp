#include "bindings/arrays.h"
#include "kernels/dispatch.h"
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

Alignment alignment(const GivenAlignment& given) {
  if (!given) return {};
  const auto& [weight, reference, bandwidths] = *given;
  return {weight, view(reference, "a reference"), bandwidths};
}

HeadTrainer make_trainer(const std::vector<GivenLayer>& given, bool adam, float momentum,
                         float anchor_decay, int batch_size, uint64_t seed,
                         const GivenAlignment& marginal, const GivenAlignment& conditional) {
  std::vector<HeadLayer> layers;
  for (const auto& [weight, bias, activation, trainable, freedom] : given) {
    if (activation < 0 || activation > 3) throw py::value_error("unknown activation");
    layers.push_back({view(weight, "a weight", static_cast<int>(bias.size())), bias.data(),
                      static_cast<Activation>(activation), trainable, freedom});
  }
  return HeadTrainer(chosen_kernels(), layers,
                     {adam, momentum, anchor_decay, batch_size, seed, alignment(marginal),
                      alignment(conditional)});
}

Samples samples(const HeadTrainer& trainer, const Array& features, const MaybeArray& offsets,
                const Array* labels) {
  const MatrixView x = view(features, "features", -1, trainer.inputs(0));
  const int outputs = trainer.outputs(trainer.layer_count() - 1);
  return {x, offsets ? view(*offsets, "offsets", x.rows, trainer.outputs(0)).data : nullptr,
          labels ? view(*labels, "labels", x.rows, outputs).data : nullptr};
}

py::tuple read(const HeadTrainer& trainer, int layer,
               void (HeadTrainer::*reader)(int, float*, float*) const) {
  if (layer < 0 || layer >= trainer.layer_count()) throw py::index_error();
  Array weight = new_matrix(trainer.outputs(layer), trainer.inputs(layer));
  Array bias(trainer.outputs(layer));
  (trainer.*reader)(layer, weight.mutable_data(), bias.mutable_data());
  return py::make_tuple(weight, bias);
}

}  // namespace

void bind_learning(py::module_& module) {
  using namespace py::literals;
  module.def("mmd", mmd);
  py::class_<HeadTrainer>(module, "HeadTrainer")
      .def(py::init(&make_trainer), "layers"_a, py::kw_only(), "adam"_a, "momentum"_a,
           "anchor_decay"_a, "batch_size"_a, "seed"_a, "marginal"_a, "conditional"_a)
      .def("train",
           [](HeadTrainer& trainer, const Array& features, const MaybeArray& offsets,
              const Array& labels, int epochs, float rate) {
             const Samples given = samples(trainer, features, offsets, &labels);
             const py::gil_scoped_release release;
             trainer.train(given, epochs, rate);
           })
      .def("predict",
           [](HeadTrainer& trainer, const Array& features, const MaybeArray& offsets) {
             const Samples given = samples(trainer, features, offsets, nullptr);
             Array out =
                 new_matrix(given.features.rows, trainer.outputs(trainer.layer_count() - 1));
             trainer.predict(given, out.mutable_data());
             return out;
           })
      .def("differentiate",
           [](HeadTrainer& trainer, const Array& features, const MaybeArray& offsets,
              const Array& labels) {
             trainer.differentiate(samples(trainer, features, offsets, &labels));
           })
      .def("layer", [](const HeadTrainer& trainer,
                       int layer) { return read(trainer, layer, &HeadTrainer::read_layer); })
      .def("gradient", [](const HeadTrainer& trainer, int layer) {
        return read(trainer, layer, &HeadTrainer::read_gradient);
      });
}

}  // namespace pyedge::bindings
