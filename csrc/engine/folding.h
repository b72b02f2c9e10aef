// Merging a linear input adapter into the layer after it, which spares a product for each row.
#pragma once

#include <deque>

#include "engine/step.h"

namespace pyedge {

// A plan that gives the same values, but for rounding. It borrows from `plan` and `storage`.
// An adapter whose name is in `kept` stays as it is.
Plan fold_adapters(const Plan& plan, const std::vector<std::string>& kept, const Kernels& kernels,
                   std::deque<std::vector<float>>& storage);

}  // namespace pyedge
