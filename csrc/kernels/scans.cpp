#include "kernels/scans.h"

#include <cmath>

namespace pyedge {
namespace {

constexpr double kSaturation = 0.98;   // of full scale: a detector bends before it clips
constexpr double kLeastWhite = 0.001;  // of full scale, above dark
constexpr double kLeastWhiteToNoise = 10;

struct Pixel {
  double mean, variance, peak;  // the variance is that of the mean
};

Pixel pixel_of(MatrixView scans, int column) {
  Pixel pixel{0, 0, -HUGE_VAL};
  for (int r = 0; r < scans.rows; ++r) {
    pixel.mean += scans.row(r)[column] / static_cast<double>(scans.rows);
    pixel.peak = std::fmax(pixel.peak, scans.row(r)[column]);
  }
  for (int r = 0; scans.rows > 1 && r < scans.rows; ++r) {
    const double step = scans.row(r)[column] - pixel.mean;
    pixel.variance += step * step / scans.rows / (scans.rows - 1);
  }
  return pixel;
}

ScanFault fault_of(Pixel dark, Pixel white, Pixel sample, double full_scale) {
  const double light = white.mean - dark.mean;
  if (!std::isfinite(light + sample.mean)) return ScanFault::kNotFinite;
  if (white.peak >= kSaturation * full_scale) return ScanFault::kWhiteSaturated;
  if (light < kLeastWhite * full_scale ||
      light < kLeastWhiteToNoise * std::sqrt(white.variance + dark.variance)) {
    return ScanFault::kWhiteTooDark;
  }
  if (sample.peak >= kSaturation * full_scale) return ScanFault::kSaturated;
  return sample.mean > dark.mean ? ScanFault::kNone : ScanFault::kNoLight;
}

}  // namespace

const char* scan_fault_text(ScanFault fault) noexcept {
  static const char* const kTexts[] = {
      "",
      "a scan holds a missing or infinite count",
      "the white reference saturates the detector: shorten the exposure",
      "the white reference is hardly above the dark one: check the lamp and the white tile",
      "the sample saturates the detector: shorten the exposure, or avoid its glare",
      "the sample is no brighter than the dark reference: check the lamp, or take dark again",
      "the replicates disagree: hold the probe still, or take more of them",
  };
  return kTexts[static_cast<int>(fault)];
}

ScanResult to_absorbance(MatrixView dark, MatrixView white, MatrixView sample, ScanLimits limits,
                         float* out) noexcept {
  ScanFault first = ScanFault::kNone;
  double squares = 0;
  for (int i = 0; i < sample.width; ++i) {
    const Pixel d = pixel_of(dark, i), w = pixel_of(white, i), s = pixel_of(sample, i);
    const ScanFault fault = fault_of(d, w, s, limits.full_scale);
    if (fault != ScanFault::kNone) {
      if (first == ScanFault::kNone || fault < first) first = fault;
      continue;
    }
    const double a = 1 / (s.mean - d.mean), b = 1 / (w.mean - d.mean);
    out[i] = static_cast<float>(std::log10(a / b));
    squares += a * a * s.variance + b * b * w.variance + (a - b) * (a - b) * d.variance;
  }
  if (first != ScanFault::kNone) {
    std::fill_n(out, sample.width, NAN);
    return {first, NAN};
  }
  const auto noise = static_cast<float>(std::sqrt(squares / sample.width) / std::log(10.0));
  return {noise <= limits.max_noise ? ScanFault::kNone : ScanFault::kNoisy, noise};
}

}  // namespace pyedge
