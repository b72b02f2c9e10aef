"""Refitting a linear member, target by target, with held-out predictions that suit its data."""

import numpy as np

from pyedge.arrays import Floats, Indices, Mask
from pyedge.graph import Member, named
from pyedge.model import Base
from pyedge.recalibration.linear import MIN_LABELS, Source, posterior, source_tensors
from pyedge.recalibration.update import FOLDS, Update
from pyedge.recalibration.wander import Wander, Whitened
from pyedge.samples import folds


def update_linear(
    base: Base, member: Member, inputs: Floats, labels: Floats, groups: Indices | None = None
) -> Update:
    labelled = np.isfinite(labels).any(axis=1)
    features = base.graph.evaluate(inputs[labelled], member.features).astype(np.float64)
    weight = base.graph.tensor(member.output, "weight").astype(np.float64)
    bias = base.graph.tensor(member.output, "bias").astype(np.float64)
    held_out = np.full(labels.shape, np.nan)
    held_out[labelled] = features @ weight.T + bias
    sources = [Source.read(base.summaries, member.name, target) for target in range(len(bias))]
    for target, known in enumerate(np.isfinite(labels).T):
        if known.sum() >= MIN_LABELS:
            weight[target], bias[target], held_out[known, target], sources[target] = _refitted(
                base,
                sources[target],
                Wander.read(base.summaries, member.name, target),
                (weight[target], bias[target]),
                features[known[labelled]],
                labels[known, target],
                None if groups is None else groups[known],
            )
    tensors = named(member.output, weight=weight, bias=bias)
    return Update(held_out, tensors, source_tensors(member.name, sources))


def _refitted(
    base: Base,
    source: Source,
    wander: Wander,
    line: tuple[Floats, float],
    x: Floats,
    y: Floats,
    groups: Indices | None,
) -> tuple[Floats, float, Floats, Source]:
    values = x @ line[0] + line[1]

    def whitened(rows: Mask) -> Whitened:
        return wander.whitened(
            x[rows], y[rows], values[rows], None if groups is None else groups[rows]
        )

    every = whitened(np.ones(len(y), bool))
    found = posterior(source, line[0], every.x, every.y)
    held_out = found.left_out
    # Leaving one out would flatter a series, whose neighbours vouch for each other.
    for out in folds(y[:, None], FOLDS, 0, base.schema, groups) if base.schema.timing else ():
        rest = whitened(~out)
        fold = posterior(source, line[0], rest.x, rest.y)
        held_out[out] = x[out] @ fold.weight + fold.bias / rest.unit
    return found.weight, found.bias / every.unit, held_out, source.with_rows(every.x, found.penalty)
