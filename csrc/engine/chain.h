// Several small dense layers as one step, for blocks of many rows.
#pragma once

#include "engine/step.h"

namespace pyedge {

// With fewer rows, too many lanes would be idle.
constexpr int kMinChainRows = 12;

// Whether `next` can take `layer`'s values inside a chain. A null `layer` is the chain's input.
bool can_follow(const ChainLayer* layer, const ChainLayer* next);

// The layers borrow their steps' weights. With `share` not negative, a second input is a route, and
// only the rows that have that share of it are computed.
StepPointer make_chain(const Kernels& kernels, std::vector<ChainLayer> layers, int share);

}  // namespace pyedge
