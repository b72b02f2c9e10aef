"""Linear members: ridge regression by evidence, and the summary that lets a device update one."""

from dataclasses import dataclass

import numpy as np

from pyedge.arrays import Floats, Mask
from pyedge.graph import Activation
from pyedge.recalibration.components import Components, principal_components
from pyedge.recalibration.linear import RANK, Source
from pyedge_training.assembly import TrainedMember
from pyedge_training.preparation import Prepared
from pyedge_training.problem import Problem

_PENALTIES = 10.0 ** np.arange(-9, 1, 0.25)  # times the largest squared singular value
_FIT_RANK = 512


@dataclass(frozen=True, eq=False)
class _Ridge:
    weight: Floats  # [targets, features]
    bias: Floats
    penalty: Floats
    prior_variance: Floats


def cross_validate_ridge(x: Floats, labels: Floats, folds: list[Mask]) -> Floats:
    scores = principal_components(x.astype(np.float64), _FIT_RANK).scores
    held_out = np.full(labels.shape, np.nan)
    for out in folds:
        fold = _ridge(scores[~out], labels[~out])
        held_out[out] = scores[out] @ fold.weight.T + fold.bias
    return held_out


def ridge_member(name: str, prepared: Prepared, problem: Problem, note: str) -> TrainedMember:
    labels, space = (
        problem.labels,
        principal_components(prepared.rows.astype(np.float64), _FIT_RANK),
    )
    held_out = cross_validate_ridge(space.scores, labels, problem.folds)
    ridge = _ridge(space.scores, labels)
    weight = ridge.weight @ space.directions
    bias = ridge.bias - weight @ space.centre
    return _member(name, prepared, weight, bias, held_out, _source(space, ridge), note)


def linear_member(
    name: str,
    prepared: Prepared,
    labels: Floats,
    weight: Floats,
    bias: Floats,
    held_out: Floats,
    note: str,
) -> TrainedMember:
    """A member with weights from another method. Ridge still says how sure they are."""
    space = principal_components(prepared.rows.astype(np.float64), _FIT_RANK)
    source = _source(space, _ridge(space.scores, labels))
    return _member(name, prepared, weight, bias, held_out, source, note)


def _member(
    name: str,
    prepared: Prepared,
    weight: Floats,
    bias: Floats,
    held_out: Floats,
    source: Source,
    note: str,
) -> TrainedMember:
    attributes = {"activation": Activation.NONE, "trainable": 1}
    graph = prepared.graph.then(
        "dense", f"{name}.fc", "head", [prepared.value], attributes, weight=weight, bias=bias
    )
    return TrainedMember(graph, held_out, note, source.tensors(name))


def _source(space: Components, ridge: _Ridge) -> Source:
    return Source(
        space.directions[:RANK], space.singular[:RANK], ridge.penalty, ridge.prior_variance
    )


def _ridge(x: Floats, labels: Floats) -> _Ridge:
    """For each target, the penalty under which its labels are most probable."""
    fits = []
    spaces: dict[bytes, Components] = {}
    for y, known in zip(labels.T, np.isfinite(labels).T, strict=True):
        if not known.any():  # a fold has taken all of a sparse target's lab values
            fits.append((np.zeros(x.shape[1]), 0.0, 1.0, 1.0))
            continue
        if known.tobytes() not in spaces:
            spaces[known.tobytes()] = principal_components(x[known], _FIT_RANK)
        space, mean = spaces[known.tobytes()], y[known].mean()
        centred, squares = y[known] - mean, np.maximum(space.singular**2, 1e-30)
        along = centred @ space.scores
        penalties = squares[0] * _PENALTIES[:, None]
        misfit = np.maximum(
            centred @ centred - (along**2 / (squares + penalties)).sum(axis=1), 1e-12
        )
        freedom = max(known.sum() - 1, 1)
        best = (np.log1p(squares / penalties).sum(axis=1) + freedom * np.log(misfit)).argmin()
        penalty = penalties[best, 0]
        weight = along / (squares + penalty) @ space.directions
        fits.append(
            (weight, mean - weight @ space.centre, penalty, misfit[best] / freedom / penalty)
        )
    return _Ridge(*map(np.array, zip(*fits, strict=True)))
