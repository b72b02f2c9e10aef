"""Joining trained members into a float base: combiner, intervals and outlier limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats, Tensors
from pyedge.graph import DISTANCE, INPUT, MEMBERS, OUTPUT, QUALIFIED, Activation, Graph, named
from pyedge.metrics import rmse
from pyedge.model import Base
from pyedge.recalibration.blend import blend_shares, blended, combiner_tensors, standardised
from pyedge.recalibration.components import evenly, principal_components
from pyedge.recalibration.evidence import half_widths
from pyedge.recalibration.head import summarise_head
from pyedge.recalibration.limits import distance_limits
from pyedge_training.preparation import merged
from pyedge_training.samples import Samples
from pyedge_training.splits import group_folds

_MAX_COMPONENTS = 8
_EXPLAINED = 0.999


@dataclass(frozen=True, eq=False)
class TrainedMember:
    graph: Graph  # from the input to its last op, which gives standardised predictions
    held_out: Floats  # [rows, targets]; NaN for rows that it never held out
    note: str
    summaries: Tensors = field(default_factory=dict)


def target_scaling(samples: Samples) -> Tensors:
    labels = samples.labels
    return named("target", mean=np.nanmean(labels, axis=0), spread=np.nanstd(labels, axis=0))


def assemble(members: Sequence[TrainedMember], samples: Samples) -> Base:
    summaries: dict[str, NDArray[Any]] = dict(target_scaling(samples))
    y, spread = standardised(samples.labels, summaries), summaries["target.spread"]
    held_out = np.array([member.held_out for member in members])
    # Members are compared, and the blend is scored, on the rows that all of them held out.
    shared = np.where(np.isfinite(held_out).all(axis=0), y, np.nan)
    shares = blend_shares(held_out, shared)
    errors = _blend_errors(held_out, shared, shares, y) * spread
    summaries |= named("target", rmse=rmse(errors))

    graph = merged(*(member.graph for member in members))
    graph = graph.then("concat", MEMBERS, "combine", [m.graph.ops[-1].name for m in members])
    graph = graph.then("dense", OUTPUT, "combine", [MEMBERS], {"activation": Activation.NONE})
    graph = _with_distance(graph.with_tensors(combiner_tensors(shares, summaries)), samples)
    graph = graph.then(
        "qualify",
        QUALIFIED,
        "qualify",
        [OUTPUT, DISTANCE],
        half_width=half_widths(errors),
        limits=distance_limits(_held_out_distances(samples)),
    )
    history = []
    for trained, member, share in zip(members, graph.members, shares, strict=True):
        summaries |= trained.summaries
        if not member.is_linear:
            summaries |= summarise_head(graph, member, samples.inputs)
        error = ", ".join(f"{e:.4g}" for e in rmse(trained.held_out - shared) * spread)
        weight = f"; share {', '.join(f'{s:.0%}' for s in share)}" if len(members) > 1 else ""
        history.append(f"{member.name}: {trained.note}; validation RMSE {error}{weight}")
    return Base(samples.schema, graph, summaries, tuple(history))


def _blend_errors(held_out: Floats, shared: Floats, shares: Floats, y: Floats) -> Floats:
    """Held-out errors of the blend.

    A network holds out few rows, which may be easy ones. So where members were cross-validated on
    all rows, their errors there are used, scaled by how the blend compares on the shared rows.
    """
    errors = blended(held_out, shares) - shared
    complete = np.isfinite(held_out).all(axis=(1, 2))
    if complete.all() or not complete.any():
        return np.asarray(errors)
    others = blended(held_out[complete], blend_shares(held_out[complete], y))
    ratio = np.nan_to_num(rmse(errors) / (rmse(others - shared) + 1e-30), nan=1)
    return np.asarray((others - y) * ratio)


def _with_distance(graph: Graph, samples: Samples) -> Graph:
    x = samples.inputs.astype(np.float64)
    points, spread = len(samples.schema.axis), x.std(axis=0)
    if points:
        spread[:points] = np.sqrt(np.mean(spread[:points] ** 2))
    gain = 1 / np.where(spread > 0, spread, 1)
    space = principal_components(x * gain, _MAX_COMPONENTS)
    variance = np.maximum(space.scores.var(axis=0), 1e-12)
    rank = 1 + int((np.cumsum(variance) < _EXPLAINED * (x * gain).var(axis=0).sum()).sum())
    # Too many components for the rows would fit their noise, and none may be left over for Q.
    rank = max(1, min(rank, len(x) // 5, x.shape[1] - 1))
    return graph.then(
        "distance",
        DISTANCE,
        "qualify",
        [INPUT],
        centre=x.mean(axis=0),
        gain=gain,
        loadings=space.directions[:rank],
        variance=variance[:rank],
    )


def _held_out_distances(samples: Samples) -> Floats:
    some = samples.take(np.isin(np.arange(len(samples)), evenly(len(samples), 2000)))
    empty = Graph.with_input(some.inputs.shape[1])
    return np.concatenate(
        [
            _with_distance(empty, some.take(~out)).evaluate(some.inputs[out], DISTANCE)
            for out in group_folds(some.groups, 5, 0)
        ]
    )
