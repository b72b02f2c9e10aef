"""A Bayesian update of a linear member, from a summary of the source instead of its rows.

Ridge regression on the source leaves the weights uncertain in the directions that the source did
not explore, and those are where a new instrument differs. Lab values settle them. How much to
trust the source, how far the true weights may have moved and how noisy the new instrument is are
unknown, so the update averages over all three, weighted by the evidence. That spans a change of
bias, of slope and bias, of all weights, and a fit to the new rows alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pyedge.arrays import Floats, Tensors
from pyedge.graph import named
from pyedge.recalibration.components import principal_components

RANK = 96
MIN_LABELS = 3

_DISTRUST = (1.0, 10.0, 100.0, 1000.0)  # times the source's ridge penalty
# The variance of the change in the weights over their prior variance, and how likely each is.
_DRIFT = {0.0: 0.8, 0.03: 0.1, 0.3: 0.05, 3.0: 0.03, 30.0: 0.02}
_NOISE = np.array([0.25, 1.0, 4.0, 16.0])  # the target's noise variance over the source's
# Instruments differ in sensitivity by some percent, and by more when the weights drift too.
_GAIN_SPREAD, _DRIFTED_GAIN_SPREAD = 0.05, 0.5


@dataclass(frozen=True, eq=False)
class Source:
    """All that is kept of a linear member's training rows, for one target."""

    relevance: Floats  # [features]; the rest is about the features times this
    directions: Floats  # [rank, features]
    singular: Floats  # [rank]
    penalty: float  # noise variance over the weights' prior variance
    prior_variance: float

    @classmethod
    def read(cls, summaries: Tensors, member: str, target: int) -> "Source":
        directions, singular, penalty, variance = (
            summaries[f"{member}.{role}"].astype(float)
            for role in ("directions", "singular", "penalty", "prior_variance")
        )
        relevance = np.ones(directions.shape[-1])
        if directions.ndim == 3:  # in format 1, the targets share one summary
            directions, singular = directions[target], singular[target]
            relevance = summaries[f"{member}.relevance"][target].astype(float)
        return cls(relevance, directions, singular, penalty[target], variance[target])

    def with_rows(self, x: Floats, penalty: float) -> "Source":
        """The summary of these rows too, for when an update becomes a base."""
        new = (x - x.mean(axis=0)) * self.relevance
        both = np.vstack([self.directions * self.singular[:, None], new])
        space = principal_components(both, RANK, centred=False)
        return replace(self, directions=space.directions, singular=space.singular, penalty=penalty)


def source_tensors(member: str, sources: Sequence[Source]) -> Tensors:
    """Directions that the source left all but unsettled are dropped, and the rest padded."""
    rank = max(1, *(int((s.singular**2 > 0.02 * s.penalty).sum()) for s in sources))
    directions = np.zeros((len(sources), rank, len(sources[0].relevance)))
    singular = np.zeros((len(sources), rank))
    for target, source in enumerate(sources):
        directions[target, : len(source.singular)] = source.directions[:rank]
        singular[target, : len(source.singular)] = source.singular[:rank]
    rest = {r: [getattr(s, r) for s in sources] for r in ("relevance", "penalty", "prior_variance")}
    return named(member, directions=directions, singular=singular, **rest)


@dataclass(frozen=True, eq=False)
class Posterior:
    weight: Floats
    bias: float
    left_out: Floats  # each row's prediction from the others
    penalty: float  # the one believed in


def posterior(source: Source, weight: Floats, features: Floats, labels: Floats) -> Posterior:
    """One target's new weights, from its old ones and at least two labelled rows."""
    scaled, weight = features * source.relevance, weight / source.relevance
    space = principal_components(scaled, RANK)
    x, y = scaled - space.centre, labels - labels.mean()
    rows, squares = len(y), source.singular**2
    singular = np.maximum(space.singular, 1e-30)
    left = space.scores / singular
    overlap = (space.directions @ source.directions.T) * singular[:, None]
    scatter = space.directions * singular[:, None]
    along_source = source.directions @ weight
    variance = source.prior_variance
    weights, left_out, evidence, surprise, penalties = [], [], [], [], []
    for distrust, (drift, prior) in product(_DISTRUST, _DRIFT.items()):
        penalty = source.penalty * distrust
        settled = squares / (squares + penalty)
        kept = (squares + source.penalty) / (squares + penalty)
        start = weight + ((kept - 1) * along_source) @ source.directions
        gain_spread = np.sqrt(_GAIN_SPREAD**2 + min(drift, 1) * _DRIFTED_GAIN_SPREAD**2)
        gain = gain_spread * scatter @ start
        # The prior covariance of the predictions, in the coordinates of `left`.
        covariance = variance * ((1 + drift) * np.diag(singular**2) - overlap * settled @ overlap.T)
        values, vectors = np.linalg.eigh(covariance + np.outer(gain, gain))
        modes = left @ vectors
        residual = y - x @ start
        inside = modes.T @ residual
        outside = residual - modes @ inside
        outside_share = np.maximum(1 - 1 / rows - (modes**2).sum(axis=1), 0)

        noise = variance * penalty * _NOISE[:, None]
        total = np.maximum(values, 0) + noise  # [noises, modes]
        pull = (inside / total) @ modes.T + outside / noise
        precision = (1 / total) @ (modes**2).T + outside_share / noise
        log_volume = np.log(total).sum(axis=1) + (rows - 1 - len(values)) * np.log(noise[:, 0])
        evidence.append(np.log(prior) - 0.5 * (pull @ residual + log_volume))
        surprise.append(0.5 * (pull**2 / precision - np.log(precision)))
        left_out.append(labels - pull / precision)
        mix = (inside / total) @ vectors.T
        change = (1 + drift) * mix @ scatter - (mix @ overlap * settled) @ source.directions
        weights.append(start + variance * change + gain_spread * np.outer(mix @ gain, start))
        penalties.append(np.full(len(_NOISE), np.log(penalty)))

    log_evidence = np.concatenate(evidence)
    belief = _normalised(log_evidence)
    # Each row is predicted by the average that the other rows alone would have chosen.
    belief_without = _normalised(log_evidence[:, None] + np.concatenate(surprise))
    found = belief @ np.concatenate(weights)
    return Posterior(
        found * source.relevance,
        float(labels.mean() - space.centre @ found),
        (belief_without * np.concatenate(left_out)).sum(axis=0),
        float(np.exp(belief @ np.concatenate(penalties))),
    )


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))
