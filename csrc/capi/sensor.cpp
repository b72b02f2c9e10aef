#include "capi/sensor.h"

#include "kernels/dispatch.h"
#include "kernels/moving_average.h"

namespace pyedge {
namespace {

// As in pyedge.series: a test holds the two streams to equal results.
constexpr double kLevelAlpha = 2, kLeastHistory = 16384, kMostHistory = 1 << 20;
constexpr int kLevelLength = 10;

const Kernels& kernels_or_refusal() {
  try {
    return chosen_kernels();
  } catch (const std::invalid_argument& error) {
    throw Refusal(PYEDGE_BAD_ARGUMENT, error.what());
  }
}

// With the tolerance of pyedge.known_answers.
void check_known_answers(const ModelFile& file, const Program& program) {
  const size_t width = program.input_shape(0).size(), targets = program.output_shape(0).size();
  const std::vector<float> inputs = floats_of(file.known_answers, "inputs");
  const size_t rows = inputs.size() / width;
  const auto expected = floats_of(file.known_answers, "outputs", rows * targets);
  const auto error = floats_of(file.summaries, "target.rmse", targets);
  const auto spread = floats_of(file.summaries, "target.spread", targets);
  std::vector<float> found(targets), qualified(program.output_shape(1).size());
  float* outputs[] = {found.data(), qualified.data()};
  for (size_t r = 0; r < rows; ++r) {
    const float* row = &inputs[r * width];
    program.run(1, &row, outputs, nullptr);
    for (size_t t = 0; t < targets; ++t) {
      const float wanted = expected[r * targets + t];
      if (!(std::abs(found[t] - wanted) <=
            0.25f * error[t] + 1e-3f * spread[t] + 1e-5f * std::abs(wanted))) {
        throw Refusal(PYEDGE_BAD_FILE,
                      "the model does not give its recorded answers on this CPU. Set "
                      "PYEDGE_ISA=baseline, or export it again.");
      }
    }
  }
}

Stream make_stream(const Plan& graph, const Json& timing, const Kernels& kernels, int signals,
                   int targets, int width) {
  const double period = timing["period"].number(), max_gap = timing["max_gap"].number();
  const double lab_delay = timing["lab_delay"].number();
  const std::vector<double> table = values_of(graph, "feedback.settings", 8 * targets);
  std::vector<FeedbackSettings> settings;
  for (int t = 0; t < targets; ++t) {
    const auto at = [&](int field) { return table[field * targets + t]; };
    settings.push_back({at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)});
  }
  Windower windower(kernels, width / signals, signals, period, max_gap);
  const double history = std::fmin(std::fmax(4 * lab_delay / period, kLeastHistory), kMostHistory);
  StreamSettings more{floats_of(graph, "feedback.half_width", targets), {}, lab_delay};
  if (graph.tensors.count("signals.frozen_after")) {
    more.frozen_after = floats_of(graph, "signals.frozen_after", signals);
  }
  return {std::move(windower),
          {settings, moving_average_weights(kLevelAlpha, kLevelLength), max_gap, int(history)},
          std::move(more)};
}

}  // namespace
}  // namespace pyedge

pyedge_sensor::pyedge_sensor(const pyedge::ModelFile& file, const pyedge_options& options)
    : kernels(pyedge::kernels_or_refusal()) {
  using namespace pyedge;
  const Json &schema = file.manifest["schema"], &timing = schema["timing"];
  inputs = schema["inputs"].texts();
  targets = schema["targets"].texts();
  for (const std::string& name : inputs) categories.push_back(schema["categories"][name].texts());
  for (const Json& wavelength : schema["axis"].items()) axis.push_back(wavelength.number());

  const std::vector<std::string> from{"input"}, to{"output", "qualified"};
  program.emplace(file.graph, from, to, kernels);
  const int signals = static_cast<int>(inputs.size()), count = static_cast<int>(targets.size());
  const int width = program->input_shape(0).size(), qualifiers = program->output_shape(1).size();
  has_phases = qualifiers == 2 * count + 3;
  if (width != signals * (timing.is_null() ? 1 : timing["history"].number()) ||
      program->output_shape(0).size() != count || (qualifiers != 2 * count + 1 && !has_phases) ||
      width % signals != 0) {
    throw PlanError("its parts disagree about their sizes");
  }
  check_known_answers(file, *program);
  values.resize(3 * count);
  qualified.resize(qualifiers);
  if (file.graph.tensors.count("qualified.threshold")) {
    threshold = floats_of(file.graph, "qualified.threshold", 1)[0];
  }
  if (!timing.is_null()) {
    stream.emplace(make_stream(file.graph, timing, kernels, signals, count, width));
  }

  const std::string_view saved(static_cast<const char*>(options.calibration),
                               options.calibration_size);
  const Plan calibration = read_calibration(saved, file);
  if (!saved.empty()) program.emplace(with_calibration(file.graph, calibration), from, to, kernels);
  if (options.max_lab_samples) {
    recalibrator.emplace(file, calibration, options.max_lab_samples, kernels);
  }
}
