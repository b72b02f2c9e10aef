"""Where a model expects its inputs: their centre, and limits on T2 and the Q residual."""

import numpy as np

from pyedge.arrays import Floats, Mask, Tensors
from pyedge.graph import DISTANCE, INPUT, QUALIFIED, Graph, Member, named
from pyedge.recalibration.components import principal_components
from pyedge.recalibration.evidence import student_quantile

_INSIDE = 0.995  # of ordinary rows, for each of the two distances
_MAX_COMPONENTS = 8
_EXPLAINED = 0.999
_FOLDS = 5
_RARE = 0.005


def fit_limits(rows: Floats, points: int, folds: list[Mask] | None) -> Tensors:
    """The distances and their cross-validated limits. The first `points` columns are a spectrum.

    Without `folds`, stretches of rows are held out.
    """
    if not points:
        kept = ~_spikes(rows)
        rows, folds = rows[kept], folds and [out[kept] for out in folds]
    place = np.arange(len(rows)) * _FOLDS // len(rows)
    graph = Graph.with_input(rows.shape[1]).then("distance", DISTANCE, "qualify", [INPUT])
    distances = [
        graph.with_tensors(_subspace(rows[~out], points)).evaluate(rows[out], DISTANCE)
        for out in folds or [place == fold for fold in range(_FOLDS)]
    ]
    return {
        **_subspace(rows, points),
        **named(QUALIFIED, limits=_limits(np.concatenate(distances))),
    }


def is_other_instrument(graph: Graph, inputs: Floats) -> bool:
    """Whether most of these rows are outside the model's limits."""
    return bool(
        (graph.evaluate(inputs, DISTANCE) > graph.tensor(QUALIFIED, "limits")).any(axis=1).mean()
        > 0.5
    )


def recentre(graph: Graph, member: Member, inputs: Floats) -> Tensors:
    """Centre a member's inputs on a new instrument.

    Its offset would otherwise dominate the activations, and use up the range of int8.
    """
    scaling = graph.op(member.prepared)
    if scaling.kind != "standardise" or not is_other_instrument(graph, inputs):
        return {}
    return named(
        scaling.name, centre=graph.evaluate(inputs, scaling.inputs[0]).mean(0, dtype=float)
    )


def follow_instrument(graph: Graph, inputs: Floats) -> Tensors:
    """Centre the distances on these rows, and widen the limits if the rows need it."""
    watched = graph.evaluate(inputs, graph.op(DISTANCE).inputs[0])
    centre = named(DISTANCE, centre=watched.mean(axis=0, dtype=np.float64))
    left_out = (len(inputs) / (len(inputs) - 1)) ** 2  # as if each row were not in the centre
    distances = graph.with_tensors(centre).evaluate(inputs, DISTANCE) * left_out
    return centre | named(
        QUALIFIED, limits=np.fmax(graph.tensor(QUALIFIED, "limits"), _limits(distances))
    )


def _spikes(rows: Floats) -> Mask:
    """Rare rows far outside a signal's range, which would stretch the limits to hide their like."""
    low, high = np.quantile(rows, [_RARE, 1 - _RARE], axis=0)
    spikes = ((rows < 2 * low - high) | (rows > 2 * high - low)).any(axis=1)
    return np.asarray(spikes & (spikes.mean() < 0.2))


def _subspace(rows: Floats, points: int) -> Tensors:
    x = rows.astype(np.float64)
    spread = x.std(axis=0)
    if points:
        spread[:points] = np.sqrt(np.mean(spread[:points] ** 2))
    gain = 1 / np.where(spread > 0, spread, 1)
    space = principal_components(x * gain, _MAX_COMPONENTS)
    variance = np.maximum(space.scores.var(axis=0), 1e-12)
    rank = 1 + int((np.cumsum(variance) < _EXPLAINED * (x * gain).var(axis=0).sum()).sum())
    # Too many components for the rows would fit their noise, and none may be left over for Q.
    rank = max(1, min(rank, len(x) // 5, x.shape[1] - 1))
    loadings = space.directions[:rank]
    return named(
        DISTANCE, centre=x.mean(axis=0), gain=gain, loadings=loadings, variance=variance[:rank]
    )


def _limits(distances: Floats) -> Floats:
    """From held-out distances, whose cube roots are nearly normal (Wilson-Hilferty)."""
    roots = np.cbrt(distances[np.isfinite(distances).all(axis=1)].astype(np.float64))
    if len(roots) < 3:
        return np.full(distances.shape[1], np.nan)
    freedom = max(len(roots) - 1, 8)  # with fewer, the limit would flag nothing at all
    reach = student_quantile(_INSIDE, freedom) * np.sqrt(1 + 1 / len(roots))
    high = np.quantile(roots, 0.99, axis=0)
    roots = np.minimum(roots, 2 * high)  # or one wild row would set the limit
    fitted = roots.mean(axis=0) + reach * roots.std(axis=0, ddof=1)
    # The floor is for a single input, whose Q is only rounding error.
    return np.asarray(np.maximum(fitted, high) ** 3 + 1e-8)
