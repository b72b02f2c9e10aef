// From a spectrometer's raw counts to absorbance, with the checks that a handheld needs.
#pragma once

#include "kernels/buffer.h"

namespace pyedge {

enum class ScanFault : int {
  kNone = 0,
  kNotFinite,
  kWhiteSaturated,
  kWhiteTooDark,
  kSaturated,
  kNoLight,
  kNoisy,
};

const char* scan_fault_text(ScanFault fault) noexcept;

struct ScanLimits {
  float full_scale;  // the counts at which the detector saturates
  float max_noise;   // in absorbance units
};

struct ScanResult {
  ScanFault fault;
  float noise;  // the standard error of the absorbance, as an RMS over pixels
};

// out = -log10((sample - dark) / (white - dark)), where each is the mean of its replicate rows.
// A single row adds nothing to the noise. `out` is NaN for every fault but kNoisy.
ScanResult to_absorbance(MatrixView dark, MatrixView white, MatrixView sample, ScanLimits limits,
                         float* out) noexcept;

}  // namespace pyedge
