"""Finding training samples whose lab value a cross-validated PLS model cannot believe."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from pyedge.arrays import Floats
from pyedge.samples import Samples
from pyedge_training.encoding import encoded_front
from pyedge_training.pls.recipe import cross_validate
from pyedge_training.preparation import prepare
from pyedge_training.problem import Problem

THRESHOLD = 5.0  # robust standard deviations of the cross-validated residuals
_UPSET = 3.0  # times the lab values' median deviation: the least scatter assumed of a process
_MAX_SHARE = 0.05
_MIN_SAMPLES = 15
_MAX_ROUNDS = 6
_NEIGHBOURS = 10


@dataclass(frozen=True)
class Outlier:
    row: int
    target: int
    lab: float
    predicted: float


def find_outliers(samples: Samples, seed: int) -> list[Outlier]:
    """The worst first. A gross error also spoils its neighbours' residuals, hence the rounds."""
    front, folds = encoded_front(samples), samples.folds(5, seed)
    x = prepare("screen", Problem(samples, samples.labels, samples, front, seed)).rows
    found: list[Outlier] = []
    for target, labels in enumerate(samples.labels.T):
        y, count = labels.copy(), int(np.isfinite(labels).sum())
        allowance = max(2, int(_MAX_SHARE * count)) if count >= _MIN_SAMPLES else 0
        for _ in range(_MAX_ROUNDS if allowance else 0):
            predicted = cross_validate(x, y[:, None], folds)[0][:, 0]
            distance = np.abs(y - predicted - np.nanmedian(y - predicted))
            scatter = max(1.4826 * np.nanmedian(distance), 0.02 * np.nanstd(y))
            scatter *= 1 + _MIN_SAMPLES / count  # a median of few residuals may be small by luck
            if not samples.schema.axis:  # a process has real upsets and curves, which PLS misses
                scatter = max(scatter, _UPSET * np.nanmedian(np.abs(y - np.nanmedian(y))))
            distance = np.nan_to_num(distance)
            if samples.schema.kind == "table":
                _acquit(distance, x, THRESHOLD * scatter)
            worst = np.argsort(-distance)[:allowance]
            worst = worst[distance[worst] > max(THRESHOLD * scatter, distance.max() / 2)]
            found += [Outlier(row, target, y[row], predicted[row]) for row in worst]
            y[worst] = np.nan
            allowance -= len(worst)
            if not len(worst) or not allowance:
                break
    return found


def _acquit(distance: Floats, x: Floats, limit: float) -> None:
    """Zero the distance of a row whose neighbours are far off too: that is a curve, not a slip."""
    if len(suspects := np.flatnonzero(distance > limit)):
        search = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1, algorithm="brute").fit(x)
        others = distance[search.kneighbors(x[suspects], return_distance=False)[:, 1:]]
        distance[suspects[distance[suspects] < THRESHOLD * np.sort(others)[:, -2]]] = 0
