// A Bayesian update of a linear member, from a summary of the source instead of its rows.
//
// Ridge regression on the source leaves the weights uncertain in the directions that the source did
// not explore, and those are where a new instrument differs. Lab values settle them. How much to
// trust the source, how far the true weights may have moved and how noisy the new instrument is are
// unknown, so the update averages over all three, weighted by the evidence. That spans a change of
// bias, of slope and bias, of all weights, and a fit to the new rows alone.
#pragma once

#include "learn/matrix.h"

namespace pyedge {

// All that is kept of the training rows, for one target.
struct LinearSource {
  const double* relevance;  // [features]; the rest is about the features times this
  Matrix directions;        // [rank, features]
  const double* singular;   // [rank]
  double penalty;           // noise variance over the weights' prior variance
  double prior_variance;
};

struct LinearUpdate {
  Matrix features;       // [rows, features], at least two rows
  const double* labels;  // [rows]
  // Orthonormal, centred [rank, rows]: the combinations of rows to learn weights from. Without it
  // all are used, at a cost of rows^3.
  Matrix basis;

  double* weight;    // [features]: the old ones in, the new ones out
  double* left_out;  // [rows]: each row's prediction from the others
  double bias = 0;
  double penalty = 0;  // the one believed in
};

// In doubles. It depends on the sizes alone, and grows with each.
size_t linear_update_space(const LinearSource& source, const LinearUpdate& update) noexcept;
void update_linear(const LinearSource& source, LinearUpdate& update, double* space) noexcept;

}  // namespace pyedge
