// Chooses kernels at run time.
#pragma once

#include <vector>

#include "kernels/kernels.h"

namespace pyedge {

// Those that this CPU can run, fastest first.
std::vector<const Kernels*> supported_kernels();

// The fastest, or those that PYEDGE_ISA names. Throws if the CPU cannot run them.
const Kernels& chosen_kernels();

// Those are exact for int8 weights within kNarrowWeight. These are for any, and may be slower.
constexpr int kNarrowWeight = 64;
const Kernels& for_wide_weights(const Kernels& kernels);

}  // namespace pyedge
