"""A Bayesian update of a linear member, from a summary of the source instead of its rows.

Ridge regression on the source leaves the weights uncertain in the directions that the source did
not explore, and those are where a new instrument differs. Lab values settle them. How much to
trust the source, how far the true weights may have moved and how noisy the new instrument is are
unknown, so the update averages over all three, weighted by the evidence.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pyedge.arrays import Floats, Indices, Tensors
from pyedge.graph import Member, named
from pyedge.model import Base
from pyedge.recalibration.components import Components, principal_components
from pyedge.recalibration.update import FOLDS, Update
from pyedge.samples import folds

RANK = 96
MIN_LABELS = 3

_DISTRUST = (1.0, 10.0, 100.0, 1000.0)  # times the source's ridge penalty
_DRIFT = (
    0.0,
    0.003,
    0.03,
    0.3,
    3.0,
)  # variance of the change in weights, over their prior variance
_NOISE = np.array([0.25, 1.0, 4.0, 16.0])  # the target's noise variance over the source's
_GAIN_SPREAD = 0.05  # instruments differ in sensitivity by some percent


@dataclass(frozen=True, eq=False)
class Source:
    """All that is kept of a linear member's training rows."""

    directions: Floats  # [rank, features]
    singular: Floats  # [rank]
    penalty: Floats  # [targets]: noise variance over the weights' prior variance
    prior_variance: Floats  # [targets]

    def tensors(self, member: str) -> Tensors:
        return named(member, **vars(self))

    @classmethod
    def read(cls, summaries: Tensors, member: str) -> "Source":
        return cls(*(summaries[f"{member}.{f}"].astype(float) for f in cls.__dataclass_fields__))


def update_linear(
    base: Base, member: Member, inputs: Floats, labels: Floats, groups: Indices | None = None
) -> Update:
    layer = member.output
    source = Source.read(base.summaries, member.name)
    features = base.graph.evaluate(inputs, member.features).astype(np.float64)
    weight = base.graph.tensor(layer, "weight").astype(np.float64)
    bias = base.graph.tensor(layer, "bias").astype(np.float64)
    held_out = features @ weight.T + bias
    penalty = source.penalty.copy()
    spaces: dict[bytes, Components] = {}
    for target, known in enumerate(np.isfinite(labels).T):
        if known.sum() < MIN_LABELS:
            continue
        if known.tobytes() not in spaces:
            spaces[known.tobytes()] = principal_components(features[known], RANK)
        space, y = spaces[known.tobytes()], labels[known, target]
        weight[target], held_out[known, target], penalty[target] = _posterior(
            source, target, weight[target], features[known] - space.centre, space, y - y.mean()
        )
        held_out[known, target] += y.mean()
        # Leaving one out would flatter a series, whose neighbours vouch for each other.
        for out in (
            folds(labels[:, [target]], FOLDS, 0, base.schema, groups) if base.schema.timing else ()
        ):
            fold, rest = (
                principal_components(features[known & ~out], RANK),
                labels[known & ~out, target],
            )
            start, x = base.graph.tensor(layer, "weight")[target], features - fold.centre
            refitted = _posterior(source, target, start, x[known & ~out], fold, rest - rest.mean())[
                0
            ]
            held_out[out, target] = x[out] @ refitted + rest.mean()
        bias[target] = y.mean() - space.centre @ weight[target]
    summaries = _pooled(source, list(spaces.values()), penalty).tensors(member.name)
    return Update(held_out, named(layer, weight=weight, bias=bias), summaries)


def _posterior(
    source: Source, target: int, weight: Floats, x: Floats, space: Components, y: Floats
) -> tuple[Floats, Floats, float]:
    """New weights, leave-one-out predictions and the penalty believed in, for centred x and y."""
    rows, squares = len(y), source.singular**2
    singular = np.maximum(space.singular, 1e-30)
    left = space.scores / singular
    overlap = (space.directions @ source.directions.T) * singular[:, None]
    scatter = space.directions * singular[:, None]
    along_source = source.directions @ weight
    variance = source.prior_variance[target]
    weights, left_out, evidence, surprise, penalties = [], [], [], [], []
    for distrust, drift in product(_DISTRUST, _DRIFT):
        penalty = source.penalty[target] * distrust
        settled = squares / (squares + penalty)
        kept = (squares + source.penalty[target]) / (squares + penalty)
        start = weight + ((kept - 1) * along_source) @ source.directions
        gain = _GAIN_SPREAD * scatter @ start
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
        evidence.append(-0.5 * (pull @ residual + log_volume))
        surprise.append(0.5 * (pull**2 / precision - np.log(precision)))
        left_out.append(y - pull / precision)
        mix = (inside / total) @ vectors.T
        change = (1 + drift) * mix @ scatter - (mix @ overlap * settled) @ source.directions
        weights.append(start + variance * change + _GAIN_SPREAD * np.outer(mix @ gain, start))
        penalties.append(np.full(len(_NOISE), np.log(penalty)))

    log_evidence = np.concatenate(evidence)
    belief = _normalised(log_evidence)
    # Each row is predicted by the average that the other rows alone would have chosen.
    belief_without = _normalised(log_evidence[:, None] + np.concatenate(surprise))
    return (
        belief @ np.concatenate(weights),
        (belief_without * np.concatenate(left_out)).sum(axis=0),
        float(np.exp(belief @ np.concatenate(penalties))),
    )


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def _pooled(source: Source, spaces: list[Components], penalty: Floats) -> Source:
    """The summary of source and target together, for when this update becomes a base."""
    if not spaces:
        return source
    target = min(spaces, key=lambda space: len(space.scores))
    stacked = np.vstack([part.directions * part.singular[:, None] for part in (source, target)])
    both = principal_components(stacked, RANK, centred=False)
    return Source(both.directions, both.singular, penalty, source.prior_variance)
